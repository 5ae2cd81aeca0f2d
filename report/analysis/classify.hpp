#pragma once

#include "report/capture/snapshot.hpp"
#include "report/symbols/code_names.hpp"

namespace mutrace {

/// Decides which of a snapshot's futexes and held semaphores are locks, and gives them that kind.
///
/// A futex has a group for each stack that slept on it. Those of one lock get the same origin here,
/// so that fold_by_origin() makes them one row.
void classify_sleep(Snapshot& snapshot, CodeNames& symbolizer);

}  // namespace mutrace
