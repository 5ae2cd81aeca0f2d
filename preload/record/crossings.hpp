#pragma once

// A process-shared lock has no bytes for our notes: they could end up in a file, and the other
// process may be anybody's. So each side only logs what it did, and the reporter matches the waits
// of one process with the releases of the others. The lock's own bytes say when a release matters.

#include "preload/record/ledger.hpp"

namespace mutrace {

/// Finds out which memory that is, unless that was done lately. That takes system calls, and the
/// first time it may start the reporter.
void note_shared_memory(std::uintptr_t address, Slab& slab);

/// A release is logged before the real call, and so before any wait that it ends.
void log_crossing(Ledger& ledger, const layout::Ring::Event& event);

}  // namespace mutrace
