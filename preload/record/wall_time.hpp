#pragma once

// Wall time, the time with at least one waiter, is the union of all waits. A count of waiters would
// be one cache line for every waiter in the process to fight over. Instead each thread logs its own
// waits, and whoever finds its log filling up merges all logs in order of time.

#include "preload/record/ledger.hpp"

namespace mutrace {

/// Returns whether it is time to merge. A wait `is_late` if it was found out only when it was over.
bool log_wait(Ledger& ledger, layout::WaitLog::Entry wait, bool is_late);

/// Sleeps are in no log.
void add_sleep_to_series(const layout::WaitLog::Entry& sleep, Slab& slab);

/// Does nothing if another thread is at it.
void merge_wait_logs(Slab& slab);

}  // namespace mutrace
