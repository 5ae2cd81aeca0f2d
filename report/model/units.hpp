#pragma once

// Times and ids, as the data model has them.

#include <chrono>
#include <cstdint>
#include <vector>

namespace mutrace {

using Nanoseconds = std::chrono::duration<std::uint64_t, std::nano>;

/// `part` as a fraction of `whole`; 0 if there is no whole.
inline double share_of(Nanoseconds part, Nanoseconds whole) {
  return whole.count() == 0
             ? 0
             : static_cast<double>(part.count()) / static_cast<double>(whole.count());
}

inline Nanoseconds mean_of(Nanoseconds total, std::uint64_t count) {
  return count == 0 ? Nanoseconds{} : total / count;
}

inline Nanoseconds scaled(Nanoseconds length, double factor) {
  constexpr double kLargest = 1e19;
  const double result = static_cast<double>(length.count()) * factor;
  return Nanoseconds(static_cast<std::uint64_t>(result < kLargest ? result : kLargest));
}

/// `whole` less `part`, or zero.
constexpr Nanoseconds less(Nanoseconds whole, Nanoseconds part) {
  return whole > part ? whole - part : Nanoseconds{};
}
template <typename T>
requires(!std::is_base_of_v<Nanoseconds, T>) constexpr T less(T whole, T part) {
  return whole > part ? whole - part : T{};
}

enum class FrameId : std::uint32_t {};
/// Innermost first.
using Stack = std::vector<FrameId>;
/// Stack 0 is the empty one, which stands for unknown.
enum class StackId : std::uint32_t { unknown };
/// A position in Profile::locks.
enum class LockId : std::uint32_t {};
/// A position in Profile::sleeps.
enum class SleepId : std::uint32_t {};
/// A position in Profile::threads.
enum class ThreadId : std::uint32_t {};
/// A position in Profile::tracks.
enum class TrackId : std::uint32_t {};

/// One of the recorder's groups.
enum class GroupId : std::uint32_t {};

template <typename Id>
constexpr std::size_t position(Id id) {
  return static_cast<std::size_t>(id);
}

}  // namespace mutrace
