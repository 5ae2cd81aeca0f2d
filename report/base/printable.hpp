#pragma once

#include <string>
#include <string_view>

namespace mutrace {

/// Text from the program, with control characters and bytes that are not UTF-8 written as `\x1b`.
std::string printable(std::string_view text);

/// With U+FFFD for each byte that is of no character, and cut to `most` bytes.
std::string valid_utf8(std::string_view text, std::size_t most);

}  // namespace mutrace
