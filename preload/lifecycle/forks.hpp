#pragma once

// What the library does around a fork. Async-signal-safe.

namespace mutrace {

void prepare_for_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace mutrace
