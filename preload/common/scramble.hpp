#pragma once

#include <cstdint>

namespace mutrace {

/// A bijection that spreads every bit of its input over all of its output.
constexpr std::uint64_t scramble(std::uint64_t value) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  value = (value ^ value >> 32) * kOdd;
  value = (value ^ value >> 29) * kOdd;
  return value ^ value >> 32;
}

}  // namespace mutrace
