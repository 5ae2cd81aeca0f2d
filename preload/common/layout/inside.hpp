#pragma once

// What a thread and the sampler tell each other, to find out what it does inside its holds.

#include <array>
#include <cstdint>

#include "preload/common/layout/group.hpp"

namespace mutrace::layout {

/// In the usual mutex on a futex, 0 is free, 1 taken, and 2 taken with sleepers.
inline constexpr std::uint32_t kTakenWithSleepers = 2;

/// The holder of a lock that shows only in its sleep is known when it wakes a sleeper. So the
/// sampler keeps the samples of such a thread until this ring says what they were of.
struct WakeLog {
  static constexpr std::uint32_t kCapacity = 32;
  struct Entry {
    /// For a mutex, the previous wake by any thread. For all else, `start`.
    Ticks previous;
    /// From then until `end`, on average, the sleepers were waiting for this wake.
    Ticks start;
    /// From when the waker must have had the lock: see Turns.
    Ticks held_since;
    Ticks end;
    /// The end of the thread's own latest sleep, and what that was on.
    Ticks slept_until;
    Ref<Group> slept_on;
    Ref<Group> group;
    std::uint32_t sleepers;
    std::uint64_t address;
  };
  Shared<std::uint32_t> written;
  std::array<Entry, kCapacity> entries;
};

struct alignas(kCacheLine) HolderSampling {
  /// Its stack pointer at the latest sleep or wake that may have been for a lock, or else at its
  /// start. The kernel gives no register of a thread that runs.
  Shared<std::uint64_t> stack_pointer;
  /// The stack of that sleep or wake, and its futex if that is a mutex which is zero when free.
  Shared<Ref<Stack>> stack;
  Shared<std::uint64_t> mutex_word;

  /// The latest wake that may have ended a hold.
  Shared<Ticks> woke_at;
  Shared<Ref<Group>> woke;
  Shared<Ref<WakeLog>> wakes;
  /// Of the latest sample, from the sampler. Only a wake that accounts for one is logged.
  Shared<Ticks> sampled_at;

  /// The stack pointer of a Hold or a Claim, which have room for its low half only.
  [[nodiscard]] std::uint64_t whole(std::uint32_t low_half) const {
    const std::uint64_t near = stack_pointer.load();
    return near + static_cast<std::int32_t>(low_half - static_cast<std::uint32_t>(near));
  }
  /// Returns what they are to keep. A fiber's stack may lie anywhere.
  std::uint32_t halve(std::uint64_t pointer) {
    const auto low_half = static_cast<std::uint32_t>(pointer);
    if (whole(low_half) != pointer) stack_pointer.store(pointer);
    return low_half;
  }
};

}  // namespace mutrace::layout
