#pragma once

// When a process gets its reporter.

#include "preload/lifecycle/spawn.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

inline ReporterState reporter_state() { return recording.reporter.acquire(); }

/// The one place that decides whether it is time for a reporter, and if so moves the arena into a
/// file and starts one on it. No other thread may be recording then. Async-signal-safe.
void on_occasion(Occasion occasion);

/// A tree has its report when the last of its processes has left the reporter. So the first joins
/// at once, and any other when it forks, since a server's parent need take no lock.
void join_tree();

/// Records from now on without a reporter; one may still be started at the end.
void do_without_reporter();

/// Starts a reporter for a process that is ending, and whose other threads are frozen.
LaunchFailure launch_final_reporter();

/// After the final report: waits a moment for the keeper, which must not be left an orphan. A
/// reporter that stays has to do without it.
void see_reporter_out();

bool reporter_has_died();
void kill_reporter();

}  // namespace mutrace
