#pragma once

// What the reporter's sampler finds. It keeps that in the arena, in the recorder's own kinds of
// record, so that every reader of an arena gets it with the rest.

#include <array>
#include <cstdint>

#include "preload/common/layout/thread.hpp"

namespace mutrace::layout {

/// A wait that a thread was in at the latest look. Its time so far is in the sums already.
struct SampledWait {
  /// Zero in a free record. Written last.
  Shared<std::int32_t> tid;
  Ref<SampledWait> next;
  Ring::Event wait;
  /// Its `tid` is zero if the lock names no holder.
  Ring::Event hold;
  std::uint32_t has_deadline;
  /// The recorder has this wait, and so only the hold is new.
  std::uint32_t is_recorded;
  /// For either that is in another process.
  std::int32_t waiting_process;
  std::int32_t holding_process;
  /// It is no wait for a lock, but for the end of this thread.
  std::int32_t joined;
};

/// What the threads' lives were spent on, beside the waits and the sleep that have rows. Pauses are
/// left out.
struct Times {
  /// On the real clock, and on the Window's.
  struct Instant {
    Ticks real;
    Ticks recorded;

    /// Of an amount that has built up evenly since `before`.
    [[nodiscard]] Ticks recorded_part_of(Ticks amount, Instant before) const {
      return part_of(amount, recorded - before.recorded, real - before.real);
    }
  };

  /// Of the ended threads that had a ledger. The program adds to it.
  Shared<std::uint64_t> ended_lives;
  /// Of the threads that only the sampler knows.
  Shared<Ticks> other_lives;
  /// The latest reading of the process's CPU time, and how much of that counts.
  Shared<std::int64_t> cpu_clock_ns;
  Instant cpu_read_at;
  Shared<std::uint64_t> on_cpu_ns;
  /// Runnable, but on no CPU.
  Shared<std::uint64_t> delayed_ns;
  /// In a wait for input, for a timer or for a thread's end.
  Shared<Ticks> resting;
  /// For how long the CPUs that the process may use had nothing to do, summed over those.
  Shared<std::uint32_t> knows_idle_cpus;
  Shared<Ticks> idle_cpus;
  Series idle_cpus_over_time;

  /// Returns the time that it adds.
  std::int64_t note_cpu_clock(std::int64_t reading, Instant at) {
    const Ticks used = Ticks{reading} - Ticks{cpu_clock_ns.load()};
    if (used < Ticks{}) return 0;
    const std::int64_t counted = at.recorded_part_of(used, cpu_read_at).count;
    cpu_clock_ns.store(reading);
    cpu_read_at = at;
    on_cpu_ns.fetch_add(counted);
    return counted;
  }
};

/// Stands for one System V semaphore in a set of 64.
constexpr std::uint64_t bit_of_semaphore(std::uint32_t set, std::uint32_t number) {
  return std::uint64_t{1} << (set * 7 + number) % 64;
}

struct Sampling {
  /// The sampler's own modules are numbered from here on.
  static constexpr std::uint32_t kFirstModule = 0xc000;
  /// And those of other processes from here.
  static constexpr std::uint32_t kFirstForeignModule = 0xf000;

  enum class State : std::uint32_t { working, turned_off, no_reporter, refused };

  /// When the program started its second thread, or met a lock of the kernel's or a shared one; or
  /// zero. Written by the program, as is the next.
  Ticks wanted_since;
  /// The System V semaphores that a thread has posted after it had taken them.
  Shared<std::uint64_t> posted_by_takers;
  Shared<TimerRefusal> timer_refusal;
  Shared<State> state;
  /// The errno of a refusal.
  Shared<std::int32_t> error;
  /// For how much of the time since then the sampler has worked.
  Shared<Ticks> covered;
  /// The longest that it has taken to look at all threads, when they were too many for one round.
  Shared<Ticks> slowest_sweep;
  /// For how long a signal or a debugger has kept an attached process stopped.
  Shared<Ticks> stopped;
  /// Since when no thread has kept running, and since when none has been left that could wake
  /// another. Zero if that is not so.
  Shared<Ticks> calm_since;
  Shared<Ticks> halted_since;

  Shared<Ref<Sum>> sums;
  Shared<Ref<SampledWait>> waits;
  Shared<Ref<ThreadLife>> lives;
  Shared<Ref<Module>> modules;
  Shared<Ref<Ring>> ring;
};

}  // namespace mutrace::layout
