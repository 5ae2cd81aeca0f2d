#pragma once

#include "preload/lifecycle/spawn.hpp"

namespace mutrace {

/// Moves the arena into a new `file`: that of MUTRACE_RECORDING, or else one in memory. The caller
/// closes it unless it is negative.
LaunchFailure share_arena(int& file);

/// For a process that has its report. One that had one thread and never waited, like most commands
/// of a script, leaves no FILE.PID.
void remove_needless_recording();

}  // namespace mutrace
