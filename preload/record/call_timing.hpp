#pragma once

// How the CPU time in lock calls is measured. Readers of one rwlock never wait, and yet pay for
// passing its cache line between CPUs. That cost comes with the first touch of the lock, which is
// before a call can know that it is in the sample. So a sampled hold has a few of the thread's next
// calls timed instead, from their start and on the quick path as ever. They lie apart: a thread
// that is slowed in every call loses the line far more often than it would.
//
// That gives a mean for each site, and the reporter multiplies it by the site's exact count.

#include <cstdint>

#include "preload/record/ledger.hpp"
#include "preload/record/quick.hpp"

namespace mutrace {

/// At the end of a hold that stood for several. Adds up the previous run of calls.
inline void plan_timed_calls(Ledger& ledger, Ticks at) {
  constexpr Ticks kApart = Ticks::about_microseconds(1000);
  // The first ones find the code cold, and the lock as our slow path has left it.
  constexpr std::uint32_t kWarmUp = 2;
  // Anything longer was interrupted, or has woken a waiter.
  constexpr Ticks kLongest = Ticks::about_microseconds(4);
  TimedCalls& calls = ledger.timed_calls;
  if (at - calls.planned_at < kApart || image.timing_cost > kLongest / 16) return;
  for (std::uint32_t i = kWarmUp; i < calls.count; ++i) {
    const auto [site, end, length] = calls.entries[i];
    if (site && length < kLongest && Ticks{} - length < kLongest)
      ledger.tally(arena[site].key.group(), measure::CallTime{arena[site].call, end}, 1, length);
  }
  calls.count = 0;
  calls.are_due = true;
  calls.planned_at = at;
}

/// For a thread that has left the recorder.
[[gnu::always_inline]] inline void time_next_calls_if_due(ThreadState& thread) {
  if (!quick::is_open(thread) || !thread.ledgers[0]->timed_calls.are_due) return;
  thread.ledgers[0]->timed_calls.are_due = false;
  thread.calls_until_timed = 4 + thread.ledgers[0]->next_random() % 8;
  thread.quick_epoch = ThreadState::kTiming;
}

[[gnu::always_inline]] inline bool is_to_be_timed(const ThreadState& thread) {
  return thread.quick_epoch == ThreadState::kTiming;
}

/// Opens the quick path for one call of a run, and times it if it is its turn. Unless it is
/// stopped, that call is the last.
class CallTimer {
 public:
  [[gnu::always_inline]] CallTimer(ThreadState& thread, const volatile void* lock)
      : thread_(thread), address_(reinterpret_cast<std::uintptr_t>(lock)) {
    thread.quick_epoch = thread.epoch;
    if (--thread.calls_until_timed != 0) return;
    // Any delay here gives other CPUs time to take the lock's line, so all else comes afterwards.
    site_ = held_at();
    start_ = read();
  }

  [[gnu::always_inline]] void stop(measure::CallTime::End end) {
    if (!start_) {
      if (quick::is_open(thread_)) thread_.quick_epoch = ThreadState::kTiming;
      return;
    }
    const Ticks stopped = read();
    const Ticks length = (stopped - start_) - (read() - stopped);
    if (!quick::is_open(thread_)) return;
    TimedCalls& calls = thread_.ledgers[0]->timed_calls;
    const std::uint32_t count = calls.count;
    if (count >= calls.entries.size()) return;
    calls.entries[count] = {site_ ? site_ : held_at(), end, length};
    calls.count = count + 1;
    // Odd, so that acquisitions and releases take turns.
    constexpr std::uint32_t kApart = 7;
    thread_.calls_until_timed = kApart;
    if (count + 1 < calls.entries.size()) thread_.quick_epoch = ThreadState::kTiming;
  }

 private:
  [[nodiscard]] Ref<Site> held_at() const {
    const Hold* const hold =
        quick::is_open(thread_) ? thread_.ledgers[0]->hold_near_home(address_) : nullptr;
    return hold != nullptr ? hold->site : Ref<Site>{};
  }

  /// Waits for all that comes before it, but holds up nothing that follows.
  [[gnu::always_inline]] static Ticks read() {
#if defined(__x86_64__)
    asm volatile("lfence" ::: "memory");
#else
    asm volatile("dsb ishld\n isb" ::: "memory");
#endif
    return read_clock(image.clock);
  }

  ThreadState& thread_;
  std::uintptr_t address_;
  Ref<Site> site_{};
  Ticks start_{};
};

}  // namespace mutrace
