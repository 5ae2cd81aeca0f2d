#pragma once

#include <string>

namespace mutrace {

/// `fsync`, or `system call 470` for one that is newer than our headers.
std::string name_of_call(long number);

}  // namespace mutrace
