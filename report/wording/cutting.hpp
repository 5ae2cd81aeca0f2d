#pragma once

// Making text fit. A cut is marked with `..`, and never falls inside a number or a character: half
// an address looks like another address.

#include <cstddef>
#include <string>
#include <string_view>

namespace mutrace {

inline constexpr std::string_view kCutMark = "..";

/// To at most `size` bytes, of which the mark takes two.
std::string cut_end(std::string_view text, std::size_t size);

/// Keeps the end of a name too, as that has its line and its number of instances.
std::string cut_middle(std::string_view text, std::size_t size);

}  // namespace mutrace
