#include "preload/locks/mutex.hpp"

#include "preload/entry/c11.hpp"
#include "preload/entry/clock_calls.hpp"
#include "preload/entry/lock_calls.hpp"
#include "preload/lifecycle/image.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_mutex_init);
MUTRACE_REAL(pthread_mutex_destroy);
MUTRACE_REAL(pthread_mutex_timedlock);
MUTRACE_REAL(pthread_mutex_clocklock);
MUTRACE_REAL(mtx_init);

int lock_mutex_until(pthread_mutex_t* mutex, const timespec* deadline, std::uintptr_t caller) {
  return lock_until<Mutex>(mutex, caller, true,
                           [&] { return real_pthread_mutex_timedlock(mutex, deadline); });
}

}  // namespace

MUTRACE_EXPORT int pthread_mutex_init(pthread_mutex_t* mutex,
                                      const pthread_mutexattr_t* attributes) noexcept {
  if (attributes == nullptr && quick::skips_inits(this_thread)) {
    return real_pthread_mutex_init.resolved(mutex, attributes);
  }
  const int result = real_pthread_mutex_init(mutex, attributes);
  if (result == 0 && (Mutex::bits_of(mutex) & Mutex::kRobust) != 0 && prepare_image() &&
      image.may_stamp)
    Mutex::mark_if_private(mutex, attributes);
  return created<Mutex>(result, mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_destroy(pthread_mutex_t* mutex) noexcept {
  return destroy<Mutex>(mutex, MUTRACE_CALLER(), real_pthread_mutex_destroy);
}

MUTRACE_EXPORT int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return lock<Mutex>(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return try_lock<Mutex>(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex,
                                           const timespec* deadline) noexcept {
  return lock_mutex_until(mutex, deadline, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                           const timespec* deadline) noexcept {
  return lock_until<Mutex>(mutex, MUTRACE_CALLER(), is_lock_clock(clock), [&] {
    return call_by_clock(real_pthread_mutex_clocklock, real_pthread_mutex_timedlock, CLOCK_REALTIME,
                         clock, deadline, mutex);
  });
}

MUTRACE_EXPORT int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  return unlock<Mutex>(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int mtx_init(mtx_t* mutex, int type) {
  return created<Mutex>(real_mtx_init(mutex, type), posix(mutex), MUTRACE_CALLER());
}

MUTRACE_EXPORT void mtx_destroy(mtx_t* mutex) {
  destroy<Mutex>(posix(mutex), MUTRACE_CALLER(), real_pthread_mutex_destroy);
}

MUTRACE_EXPORT int mtx_lock(mtx_t* mutex) {
  return c11_result(lock<Mutex>(posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_trylock(mtx_t* mutex) {
  return c11_result(try_lock<Mutex>(posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_timedlock(mtx_t* mutex, const timespec* deadline) {
  return c11_result(lock_mutex_until(posix(mutex), deadline, MUTRACE_CALLER()));
}

MUTRACE_EXPORT int mtx_unlock(mtx_t* mutex) {
  return c11_result(unlock<Mutex>(posix(mutex), MUTRACE_CALLER()));
}

}  // namespace mutrace
