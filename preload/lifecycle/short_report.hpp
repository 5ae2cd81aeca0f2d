#pragma once

// What the library can say without a reporter: no names, no malloc, and safe in a signal handler.

#include "preload/lifecycle/launch.hpp"

namespace mutrace {

/// Just the report's first line, for a process with one thread that never waited.
void print_first_line();

/// A ranked table with module+offset, and why it is not the full report.
void print_short_report(LaunchFailure reason);

}  // namespace mutrace
