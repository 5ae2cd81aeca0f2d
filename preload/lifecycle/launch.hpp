#pragma once

// Starting the reporter so that the program sees no child, no signal and no descriptor.

#include <string_view>

#include "preload/state/process.hpp"

namespace mutrace {

inline ReporterState reporter_state() { return recording.reporter.acquire(); }

/// Why there is no reporter.
struct LaunchFailure {
  std::string_view what;
  int error;

  explicit operator bool() const { return !what.empty(); }
};

/// The one place that decides whether it is time for a reporter, and if so moves the arena into a
/// file and starts one on it. No other thread may be recording then. Async-signal-safe.
void on_occasion(Occasion occasion);

/// Records from now on without a reporter; one may still be started at the end.
void do_without_reporter();

/// Starts a reporter for a process that is ending, and whose other threads are frozen.
LaunchFailure launch_final_reporter();

/// After the final report: waits a moment for a reporter that must not be left an orphan.
void see_reporter_out();

/// For a pthread_atfork prepare handler. A child cannot ask whether its parent adopts orphans.
void note_whether_orphans_are_adopted();

bool reporter_has_died();
void kill_reporter();

}  // namespace mutrace
