#pragma once

// The bookkeeping for a finished wait, which is put off until its thread has released a lock.

#include "preload/record/thread.hpp"

namespace mutrace {

void start_waits();

/// Publishes that the thread is blocked from `start` on.
void open_wait(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Mode mode, StackRef stack,
               Ticks start, bool has_deadline);

void settle_finished_wait(Ledger& ledger);

/// Moves `ledger.wait` into the figures, if it has ended.
inline void settle_wait(Ledger& ledger) {
  if (ledger.wait.phase.load() > layout::Wait::Phase::waiting) settle_finished_wait(ledger);
}

/// The same from outside a Visit. Returns 0.
[[gnu::noinline]] int settle_own_wait();

/// Charges waiting to a hold. `released_at` is empty if the holder did not see the waiters.
inline void record_blame(Ledger& ledger, Ref<Group> group, StackRef acquired_at,
                         StackRef released_at, Ticks amount) {
  ledger.tally({group, Measure::blame, {}, 0, acquired_at.granules, released_at.granules}, 1,
               amount);
}

}  // namespace mutrace
