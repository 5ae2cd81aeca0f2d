#pragma once

// The flight recorder: each thread's latest waits, and holds that made others wait. Both are logged
// after an unlock, so the timeline lengthens no critical section of the lock that it is about.

#include <cstdint>

#include "preload/record/thread.hpp"

namespace mutrace::trace {

/// Once per process.
void start_timeline();

/// For `ledger.wait`, which has ended.
void log_wait(Ledger& ledger);

/// For a hold that `waiters` threads were waiting for at its end, and that is charged with
/// `caused`.
void log_hold(Ledger& ledger, const Hold& hold, Ticks end, StackRef released_at, Ticks caused,
              std::uint32_t waiters);

}  // namespace mutrace::trace
