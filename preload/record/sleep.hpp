#pragma once

// Condition variables, semaphores and barriers. Nobody holds them, and a thread that sleeps on one
// is usually idle, so their waits are recorded like those for locks but count as no contention.

#include "preload/base/callback.hpp"
#include "preload/record/call.hpp"

namespace mutrace {

/// Makes the real call, and ends the visit. One that is not `expected` to sleep is recorded as a
/// sleep only if it turns out slow.
int sleep_in(Call& call, bool expected, Callback real_call);

void record_try(Call& call, bool succeeded);

/// Before a signal, broadcast or post: a thread that it wakes may free the object at once.
void record_wake(Call& call, bool wakes_all);

}  // namespace mutrace
