#include "preload/locks/rwlock.hpp"

#include "preload/entry/clock_calls.hpp"
#include "preload/entry/lock_calls.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_rwlock_init);
MUTRACE_REAL(pthread_rwlock_destroy);
MUTRACE_REAL(pthread_rwlock_timedrdlock);
MUTRACE_REAL(pthread_rwlock_timedwrlock);
MUTRACE_REAL(pthread_rwlock_clockrdlock);
MUTRACE_REAL(pthread_rwlock_clockwrlock);

}  // namespace

MUTRACE_EXPORT int pthread_rwlock_init(pthread_rwlock_t* rwlock,
                                       const pthread_rwlockattr_t* attributes) noexcept {
  return created<Rwlock>(real_pthread_rwlock_init(rwlock, attributes), rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_destroy(pthread_rwlock_t* rwlock) noexcept {
  return destroy<Rwlock>(rwlock, MUTRACE_CALLER(), real_pthread_rwlock_destroy);
}

MUTRACE_EXPORT int pthread_rwlock_rdlock(pthread_rwlock_t* rwlock) noexcept {
  return lock<Reader>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_wrlock(pthread_rwlock_t* rwlock) noexcept {
  return lock<Writer>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_tryrdlock(pthread_rwlock_t* rwlock) noexcept {
  return try_lock<Reader>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t* rwlock) noexcept {
  return try_lock<Writer>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_timedrdlock(pthread_rwlock_t* rwlock,
                                              const timespec* deadline) noexcept {
  return lock_until<Reader>(rwlock, MUTRACE_CALLER(), is_valid_deadline(CLOCK_REALTIME, deadline),
                            [&] { return real_pthread_rwlock_timedrdlock(rwlock, deadline); });
}

MUTRACE_EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t* rwlock,
                                              const timespec* deadline) noexcept {
  return lock_until<Writer>(rwlock, MUTRACE_CALLER(), is_valid_deadline(CLOCK_REALTIME, deadline),
                            [&] { return real_pthread_rwlock_timedwrlock(rwlock, deadline); });
}

MUTRACE_EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t* rwlock, clockid_t clock,
                                              const timespec* deadline) noexcept {
  return lock_until<Reader>(rwlock, MUTRACE_CALLER(), is_valid_deadline(clock, deadline), [&] {
    return call_by_clock(real_pthread_rwlock_clockrdlock, real_pthread_rwlock_timedrdlock,
                         CLOCK_REALTIME, clock, deadline, rwlock);
  });
}

MUTRACE_EXPORT int pthread_rwlock_clockwrlock(pthread_rwlock_t* rwlock, clockid_t clock,
                                              const timespec* deadline) noexcept {
  return lock_until<Writer>(rwlock, MUTRACE_CALLER(), is_valid_deadline(clock, deadline), [&] {
    return call_by_clock(real_pthread_rwlock_clockwrlock, real_pthread_rwlock_timedwrlock,
                         CLOCK_REALTIME, clock, deadline, rwlock);
  });
}

MUTRACE_EXPORT int pthread_rwlock_unlock(pthread_rwlock_t* rwlock) noexcept {
  return unlock<Rwlock>(rwlock, MUTRACE_CALLER());
}

}  // namespace mutrace
