#pragma once

#include <string>

namespace mutrace {

std::string gzipped(std::string bytes);

}  // namespace mutrace
