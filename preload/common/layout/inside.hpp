#pragma once

// What a thread and the sampler tell each other, to find out what it does inside its holds.

#include <array>
#include <cstdint>
#include <span>

#include "preload/common/layout/group.hpp"

namespace mutrace::layout {

/// Work lies far below the function that takes the lock, and the frames must reach up to that.
inline constexpr std::uint32_t kSampleFrames = 128;

/// Samples fall on ever new instructions, and memory must not grow with the length of the run. Once
/// there are many stacks, a new one loses its innermost frame; the time is still under the others.
/// In the end no more are made.
template <typename Find, typename Add>
Ref<Stack> keep_sample(std::span<const Frame> frames, std::uint32_t kept, Find find, Add add) {
  constexpr std::uint32_t kMany = 8192;
  if (frames.empty()) return {};
  if (const Ref<Stack> known = find(frames)) return known;
  if (kept < kMany) return add(frames);
  if (frames.size() == 1) return {};
  const Ref<Stack> callers = find(frames.subspan(1));
  return callers || kept >= 2 * kMany ? callers : add(frames.subspan(1));
}

/// The holder of a lock that shows only in its sleep is known when it wakes a sleeper. So the
/// sampler keeps the samples of such a thread until this ring says what they were of.
struct WakeLog {
  static constexpr std::uint32_t kCapacity = 32;
  /// A wake; or with no `group`, a tick of the thread's timer that stands for the same span.
  struct Entry {
    Ticks start;
    Ticks end;
    /// The end of the thread's own latest sleep, and what that was on.
    Ticks slept_until;
    Ref<Group> slept_on;
    Ref<Group> group;
    std::uint32_t sleepers;
    Ref<Stack> stack;
  };
  Shared<std::uint32_t> written;
  std::array<Entry, kCapacity> entries;
};

struct alignas(kCacheLine) HolderSampling {
  /// It is of the thread with that serial, and stays until the record's next user needs one.
  struct alignas(8) Timer {
    static constexpr std::int32_t kStarting = -1;
    static constexpr std::int32_t kDenied = -2;
    std::uint32_t serial;
    std::int32_t id;
  };
  Shared<Timer> timer;

  /// The latest wake that may have ended a hold.
  Shared<Ticks> woke_at;
  Shared<Ref<Group>> woke;
  Shared<Ref<WakeLog>> wakes;
  /// Of the latest sample. Only a wake that accounts for one is logged.
  Shared<Ticks> sampled_at;

  /// From the sampler, which alone sees the waits for glibc's locks: that so many wait for a claim.
  Shared<std::uint64_t> awaited_claim;
  Shared<Ref<Group>> claim_group;
  Shared<std::uint32_t> claim_waiters;
};

}  // namespace mutrace::layout
