#pragma once

#include "preload/lifecycle/spawn.hpp"

namespace mutrace {

/// Moves the arena into a new `file`: that of MUTRACE_RECORDING, or else one in memory. The caller
/// closes it unless it is negative.
LaunchFailure share_arena(int& file);

}  // namespace mutrace
