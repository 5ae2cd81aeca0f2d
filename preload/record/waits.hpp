#pragma once

// A thread's waits, from their start until they are in its sums.
//
// Waits nest: a lock of the program's own may sleep on a semaphore, or take a mutex, while it is
// being waited for. Only the outermost wait for a lock is contention, so no time counts twice.

#include "preload/record/call.hpp"

namespace mutrace {

/// The code that a signal handler has interrupted is this thread's too.
bool is_waiting_for_a_lock(const ThreadState& thread);

/// The thread's open wait for `address`, or null.
Wait* open_wait_for(Ledger& ledger, std::uintptr_t address);

/// Publishes that the thread is blocked on the call's lock from `start` on. Null, and counted as a
/// loss, if too many waits are open.
Wait* open_wait(Call& call, Site::Key site, StackRef stack, Ticks start, bool has_deadline);

/// For a wait with a deadline that has just begun: see layout::Retrying.
void note_try(Ledger& ledger, const Wait& wait, std::uint64_t progress);

/// `outcome` is `none` for what turned out to be no wait. `caller` is for tracers.
void end_wait(Ledger& ledger, Wait& wait, Wait::Phase outcome, Ticks end, std::uintptr_t caller);

/// Moves the waits that have ended, and the journal, into the sums.
void settle_now(Ledger& ledger);

/// For a thread that has just released something. Settling is put off until it holds no lock, so
/// that it lengthens no critical section; but not for ever, as each release until then pays a
/// little.
inline void settle(Ledger& ledger) {
  if (ledger.patience != 0 && (--ledger.patience == 0 || ledger.held.empty())) settle_now(ledger);
}

/// For a thread that ends. It has given up whatever it was waiting for.
void abandon_waits(Ledger& ledger);

}  // namespace mutrace
