#pragma once

// The flight recorder: each thread's latest waits, and holds that made others wait. Both are logged
// after an unlock, so the timeline lengthens no critical section of the lock that it is about.

#include "preload/state/process.hpp"

namespace mutrace::trace {

inline bool keeps_timeline() { return image.ring_slots != 0; }

/// Adds an event to the ring of the calling thread, unless `waiting` is too little to keep: the
/// length of a wait, or what a hold caused. Returns whether it did.
bool log_event(layout::Thread& thread, layout::Ring::Event event, Ticks waiting);

}  // namespace mutrace::trace
