#pragma once

// Timers on the CPU clocks of the threads that others wait for. Their handler calls record_tick().

#include "preload/record/call.hpp"

namespace mutrace {

void start_new_timer(Ledger& ledger);

/// For any thread of this process.
inline void start_timer(Ledger& ledger) {
  if (ledger.sampling.timer.load().serial != static_cast<std::uint32_t>(ledger.life.serial))
    start_new_timer(ledger);
}

/// For a thread that begins to wait: the lock's holders need one, and so will this thread.
void start_timers_for_wait(const Call& call, Ticks at);

/// For a holder whose claim came so late that its waiters may have looked for it in vain.
void start_timer_if_awaited(Ledger& ledger, std::uintptr_t address);

/// For a thread whose signal stack is too small.
void deny_timer(Ledger& ledger);

/// It may get another.
void stop_timer(Ledger& ledger);

}  // namespace mutrace
