#pragma once

// The start of a process's recording, which after a fork is a new one.

#include "preload/state/process.hpp"

namespace mutrace {

/// Once per program image.
void prepare_recording();

/// Makes sure that this process has an arena. False if it is not to be recorded, or cannot be.
bool start_recording();

/// Whether the caller is the recording process itself.
bool owns_recording();

/// It has our memory, but is another process.
inline bool is_vfork_child() { return recording.pid != 0 && recording.pid != sys::process_id(); }

/// Under a filter that forbids getpid(), that cannot be told.
inline bool may_be_vfork_child() { return filters.any() && sys::call(SYS_getpid) <= 0; }

}  // namespace mutrace
