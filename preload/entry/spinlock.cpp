// A whole lock family in one file: its real functions, its traits and its exports.

#include <pthread.h>

#include "preload/entry/lock_calls.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_spin_init);
MUTRACE_REAL(pthread_spin_destroy);
MUTRACE_REAL(pthread_spin_lock);
MUTRACE_REAL(pthread_spin_trylock);
MUTRACE_REAL(pthread_spin_unlock);

struct Spinlock : Family<pthread_spinlock_t, Kind::spinlock> {
  static int try_lock(Object* spinlock) { return real_pthread_spin_trylock(spinlock); }
  static int block(Object* spinlock) { return real_pthread_spin_lock(spinlock); }
  static int unlock(Object* spinlock) { return real_pthread_spin_unlock(spinlock); }
};

}  // namespace

MUTRACE_EXPORT int pthread_spin_init(pthread_spinlock_t* spinlock, int sharing) noexcept {
  return created<Spinlock>(real_pthread_spin_init(spinlock, sharing), spinlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_spin_destroy(pthread_spinlock_t* spinlock) noexcept {
  return destroy<Spinlock>(spinlock, MUTRACE_CALLER(), real_pthread_spin_destroy);
}

MUTRACE_EXPORT int pthread_spin_lock(pthread_spinlock_t* spinlock) noexcept {
  return lock<Spinlock>(spinlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_spin_trylock(pthread_spinlock_t* spinlock) noexcept {
  return try_lock<Spinlock>(spinlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_spin_unlock(pthread_spinlock_t* spinlock) noexcept {
  return unlock<Spinlock>(spinlock, MUTRACE_CALLER());
}

}  // namespace mutrace
