#pragma once

#include <string>
#include <string_view>

namespace mutrace {

/// Text from the program, with control characters and bytes that are not UTF-8 written as `\x1b`.
std::string printable(std::string_view text);

}  // namespace mutrace
