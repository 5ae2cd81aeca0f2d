#pragma once

#include <pthread.h>

// glibc's original cleanup handlers. Unlike pthread_cleanup_push they need neither exceptions nor
// setjmp, and they also run when a longjmp passes them. No header declares them any more.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier)
void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*routine)(void*), void* argument);
void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int execute);
// NOLINTEND(bugprone-reserved-identifier)
}

namespace mutrace {

/// Returns `call()`. If the thread is cancelled, exits or jumps out of it instead, `cleanup` runs:
/// the recorder is built without exceptions, so its destructors do not.
template <typename Call, typename Cleanup>
int unless_unwound(Call call, Cleanup cleanup) {
  _pthread_cleanup_buffer buffer;
  _pthread_cleanup_push(
      &buffer, [](void* argument) { (*static_cast<Cleanup*>(argument))(); }, &cleanup);
  const int result = call();
  _pthread_cleanup_pop(&buffer, 0);
  return result;
}

}  // namespace mutrace
