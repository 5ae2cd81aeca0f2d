#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace mutrace::layout {

inline constexpr std::size_t kGranule = 16;
inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::uint64_t kLargestArena = std::uint64_t{4} << 30;

/// Where a T lies in the arena. Zero, the header's place, means none.
template <typename T>
struct alignas(4) Ref {
  std::uint32_t granules;

  static constexpr Ref at(std::uint64_t offset) {
    return {static_cast<std::uint32_t>(offset / kGranule)};
  }
  [[nodiscard]] constexpr std::uint64_t offset() const { return granules * kGranule; }
  explicit constexpr operator bool() const { return granules != 0; }
  friend constexpr auto operator<=>(Ref, Ref) = default;
};

}  // namespace mutrace::layout
