#pragma once

// What the library does around a fork. Async-signal-safe.

#include "preload/base/callback.hpp"

namespace mutrace {

void prepare_for_fork();
void after_fork_in_parent();
void after_fork_in_child();

/// Calls those around a fork that runs no handlers of pthread_atfork, and returns its result.
int fork_without_handlers(Callback real_fork);

}  // namespace mutrace
