#pragma once

// The flight recorder: each thread's latest waits, and holds that made others wait. Both are logged
// after an unlock, so the timeline lengthens no critical section of the lock that it is about.

#include "preload/state/process.hpp"

namespace mutrace::trace {

inline bool keeps_timeline() { return image.ring_slots != 0; }

/// For one of the calling thread's rings, which its first event makes. False if there is no room.
bool add_to_ring(const layout::Thread& thread, Shared<Ref<layout::Ring>>& ring, std::uint64_t slots,
                 layout::Ring::Event event);

/// Adds an event to the timeline of the calling thread, unless `waiting` is too little to keep: the
/// length of a wait, or what a hold caused. Returns whether it did.
bool log_event(layout::Thread& thread, layout::Ring::Event event, Ticks waiting);

}  // namespace mutrace::trace
