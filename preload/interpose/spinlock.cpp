#include "preload/interpose/real.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/release.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {
namespace {

Lock describe_spinlock(pthread_spinlock_t* lock) {
  prepare_image();
  return describe(lock, layout::Primitive::spinlock);
}

}  // namespace

MUTRACE_EXPORT int pthread_spin_init(pthread_spinlock_t* lock, int sharing) noexcept {
  const int result = real().spin_init(lock, sharing);
  if (result == 0) record_init(describe_spinlock(lock), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_spin_destroy(pthread_spinlock_t* lock) noexcept {
  check_destroy(describe_spinlock(lock), MUTRACE_CALLER());
  const int result = real_functions.spin_destroy(lock);
  if (result == 0) record_destroy(describe_spinlock(lock), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  return acquire(
      {describe_spinlock(lock), Mode::exclusive, MUTRACE_CALLER()},
      [=] { return real_functions.spin_trylock(lock); },
      [=] { return real_functions.spin_lock(lock); });
}

MUTRACE_EXPORT int pthread_spin_trylock(pthread_spinlock_t* lock) noexcept {
  return try_acquire({describe_spinlock(lock), Mode::exclusive, MUTRACE_CALLER()},
                     [=] { return real_functions.spin_trylock(lock); });
}

MUTRACE_EXPORT int pthread_spin_unlock(pthread_spinlock_t* lock) noexcept {
  return release(describe_spinlock(lock), MUTRACE_CALLER(),
                 [=] { return real_functions.spin_unlock(lock); });
}

}  // namespace mutrace
