#pragma once

// In glibc, mtx_t and cnd_t are a pthread mutex and condition variable. Their functions call
// internal names that no preload sees, so we export them beside the pthread ones.

#include <pthread.h>
#include <threads.h>

#include <cerrno>

namespace mutrace {

static_assert(sizeof(mtx_t) == sizeof(pthread_mutex_t) && sizeof(cnd_t) == sizeof(pthread_cond_t));
static_assert(thrd_success == 0);

inline pthread_mutex_t* posix(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
inline pthread_cond_t* posix(cnd_t* condition) {
  return reinterpret_cast<pthread_cond_t*>(condition);
}

inline int c11_result(int error) {
  return error == 0           ? thrd_success
         : error == EBUSY     ? thrd_busy
         : error == ETIMEDOUT ? thrd_timedout
         : error == ENOMEM    ? thrd_nomem
                              : thrd_error;
}

}  // namespace mutrace
