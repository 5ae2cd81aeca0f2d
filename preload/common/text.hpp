#pragma once

// Taking text apart without allocating.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace mutrace {

/// The number that `text` begins with, or zero.
inline std::uint64_t number_in(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

/// Takes the part before the first `separator` off the front of `text`.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::size_t length = std::min(text.find(separator), text.size());
  const std::string_view part(text.data(), length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return part;
}

/// The position of `word` in a list with the given separator.
constexpr std::optional<std::uint64_t> position_in(std::string_view list, std::string_view word,
                                                   char separator = ' ') {
  for (std::uint64_t position = 0; !list.empty(); ++position) {
    if (take_until(list, separator) == word) return position;
  }
  return std::nullopt;
}

/// The last part of a path.
constexpr std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

}  // namespace mutrace
