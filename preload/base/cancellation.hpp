#pragma once

#include "preload/base/glibc.hpp"

namespace mutrace {

/// Returns `call()`. If the thread is cancelled, exits or jumps out of it instead, `cleanup` runs:
/// the recorder is built without exceptions, so its destructors do not. These are glibc's original
/// cleanup handlers, which unlike pthread_cleanup_push need neither exceptions nor setjmp.
template <typename Call, typename Cleanup>
int unless_unwound(Call call, Cleanup cleanup) {
  _pthread_cleanup_buffer buffer;
  glibc__pthread_cleanup_push(
      &buffer, [](void* argument) { (*static_cast<Cleanup*>(argument))(); }, &cleanup);
  const int result = call();
  glibc__pthread_cleanup_pop(&buffer, 0);
  return result;
}

}  // namespace mutrace
