#pragma once

// A thread's waits, from their start until they are in its sums.
//
// Waits nest: a lock of the program's own may sleep on a semaphore, or take a mutex, while it is
// being waited for. Only the outermost wait for a lock is contention, so no time counts twice.

#include "preload/record/call.hpp"

namespace mutrace {

/// A wait shorter than this involved no sleep.
inline constexpr Ticks kShortWait = Ticks::about_microseconds(2);

/// The code that a signal handler has interrupted is this thread's too.
bool is_waiting_for_a_lock(const ThreadState& thread);

/// The thread's open wait for `address`, or null.
Wait* open_wait_for(Ledger& ledger, std::uintptr_t address);

/// Publishes that the thread is blocked on the call's lock from `start` on. Null, and counted as a
/// loss, if too many waits are open.
Wait* open_wait(Call& call, Site::Key site, StackRef stack, Ticks start, bool has_deadline);

/// `outcome` is `none` for what turned out to be no wait. `caller` is for tracers.
void end_wait(Ledger& ledger, Wait& wait, Wait::Phase outcome, Ticks end, std::uintptr_t caller);

void settle_ended_waits(Ledger& ledger);

/// Moves the waits that have ended into the sums. It is put off until the thread has released a
/// lock or is about to wait again, so that it lengthens no critical section.
inline void settle_waits(Ledger& ledger) {
  if (ledger.has_ended_waits) settle_ended_waits(ledger);
}

/// For a thread that ends. It has given up whatever it was waiting for.
void abandon_waits(Ledger& ledger);

}  // namespace mutrace
