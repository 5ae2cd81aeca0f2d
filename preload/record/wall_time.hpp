#pragma once

// Wall time, the time with at least one waiter, is the union of all waits. A count of waiters would
// be one cache line for every waiter in the process to fight over. Instead each thread logs its own
// waits, and whoever finds its log filling up merges all logs in order of time.

#include "preload/record/ledger.hpp"

namespace mutrace {

/// Before the wait's slot says that it has ended. It `is_late` if it was found out only then.
void log_wait(Ledger& ledger, layout::WaitLog::Entry wait, bool is_late);

/// Sleeps are in no log.
void add_sleep_to_series(const layout::WaitLog::Entry& sleep, Slab& slab);

/// Merges all logs if this thread's is half full, and no other thread is at it.
void merge_wait_logs_if_due(Ledger& ledger);

}  // namespace mutrace
