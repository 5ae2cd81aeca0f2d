#pragma once

// What the sampler needs to know of the holders of a lock that shows only in its sleep: where their
// stacks are, and which wakes ended a hold.

#include "preload/record/call.hpp"
#include "preload/record/gate.hpp"

namespace mutrace {

/// For a thread that goes to sleep at `gate`, and may have a lock when it wakes.
void note_sleep_for_sampler(Call& call, const Gate& gate, StackRef stack, Ticks at);

/// For a thread that wakes `sleepers` there, which have been waiting for that since `start`.
void note_wake_for_sampler(Call& call, const Gate& gate, StackRef stack, std::uint32_t sleepers,
                           Ticks previous, Ticks start, Ticks end);

}  // namespace mutrace
