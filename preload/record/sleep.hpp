#pragma once

// Condition variables, semaphores, barriers and futexes. A thread that sleeps on one is usually
// idle, so its wait counts as no contention. But many locks are made of sleep, and only the
// reporter can tell which. So a sleep is recorded as fully as a wait, and whoever ends it is blamed
// for it.

#include "preload/base/callback.hpp"
#include "preload/record/retakes.hpp"

namespace mutrace {

struct SleepRequest {
  /// Gives 0 or an errno. With EAGAIN, the thread has not slept.
  Callback real_call;
  bool has_deadline = false;
  /// For a condition variable: its deadline, on the clock that is the nearest to it.
  const timespec* deadline = nullptr;
  /// For a futex: the value that it is expected to have.
  std::uint32_t value = 0;
};

/// Makes the real call, and ends the visit. The end of a condition wait may be a `retake`.
int sleep_in(Call& call, const SleepRequest& request, Retake* retake = nullptr);

/// For a semaphore that was taken with no sleep.
void record_taken(Call& call);

/// Before a signal, broadcast, post or wake: a thread that it wakes may free the object at once.
void record_wake(Call& call, bool wakes_all);

}  // namespace mutrace
