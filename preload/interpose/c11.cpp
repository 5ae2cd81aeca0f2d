// In glibc, mtx_t and cnd_t are a pthread mutex and condition variable, but their functions call
// internal names that no preload sees.

#include <threads.h>

#include <cerrno>

#include "preload/interpose/mutex.hpp"
#include "preload/interpose/real.hpp"
#include "preload/record/groups.hpp"

namespace mutrace {
namespace {

static_assert(sizeof(mtx_t) == sizeof(pthread_mutex_t) && sizeof(cnd_t) == sizeof(pthread_cond_t));

pthread_mutex_t* posix(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
pthread_cond_t* posix(cnd_t* condition) { return reinterpret_cast<pthread_cond_t*>(condition); }

int c11_result(int error) {
  switch (error) {
    case 0:
      return thrd_success;
    case EBUSY:
      return thrd_busy;
    case ETIMEDOUT:
      return thrd_timedout;
    case ENOMEM:
      return thrd_nomem;
    default:
      return thrd_error;
  }
}

}  // namespace

MUTRACE_EXPORT int mtx_init(mtx_t* mutex, int type) {
  const int result = real().mtx_init(mutex, type);
  if (result == thrd_success) record_init(describe(posix(mutex)), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT void mtx_destroy(mtx_t* mutex) { destroy_mutex(posix(mutex), MUTRACE_CALLER()); }

MUTRACE_EXPORT int mtx_lock(mtx_t* mutex) {
  return c11_result(lock_mutex(posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_trylock(mtx_t* mutex) {
  return c11_result(try_mutex(posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_timedlock(mtx_t* mutex, const timespec* deadline) {
  return c11_result(lock_mutex_until(posix(mutex), deadline, MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_unlock(mtx_t* mutex) {
  return c11_result(unlock_mutex(posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_init(cnd_t* condition) {
  return c11_result(init_condition(posix(condition), nullptr, MUTRACE_CALLER()));
}

MUTRACE_EXPORT void cnd_destroy(cnd_t* condition) {
  destroy_condition(posix(condition), MUTRACE_CALLER());
}

MUTRACE_EXPORT int cnd_signal(cnd_t* condition) {
  return c11_result(signal_condition(posix(condition), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_broadcast(cnd_t* condition) {
  return c11_result(broadcast_condition(posix(condition), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_wait(cnd_t* condition, mtx_t* mutex) {
  return c11_result(await_condition(posix(condition), posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* deadline) {
  return c11_result(
      await_condition_until(posix(condition), posix(mutex), deadline, MUTRACE_CALLER()));
}

}  // namespace mutrace
