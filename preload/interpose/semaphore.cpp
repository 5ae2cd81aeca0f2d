// Semaphores and barriers.

#include <cerrno>

#include "preload/interpose/real.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {
namespace {

Lock describe_semaphore(sem_t* semaphore) {
  return describe(semaphore, layout::Primitive::semaphore);
}
Lock describe_barrier(pthread_barrier_t* barrier) {
  return describe(barrier, layout::Primitive::barrier);
}

/// Peeks instead of trying: sem_wait is a cancellation point even when it need not sleep. The
/// recorder leaves errno alone, so it is still the real call's on return.
template <typename Call>
int await(sem_t* semaphore, std::uintptr_t caller, Call call) {
  int value = 0;
  sem_getvalue(semaphore, &value);
  const int error = Sleep(describe_semaphore(semaphore), caller, value <= 0)
                        .run([&] { return call() == 0 ? 0 : errno; }, [] {});
  return error == 0 ? 0 : -1;
}

}  // namespace

MUTRACE_EXPORT int sem_init(sem_t* semaphore, int shared, unsigned value) noexcept {
  const int result = real().sem_init(semaphore, shared, value);
  if (result == 0) record_init(describe_semaphore(semaphore), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int sem_destroy(sem_t* semaphore) noexcept {
  const int result = real().sem_destroy(semaphore);
  if (result == 0) record_destroy(describe_semaphore(semaphore), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int sem_post(sem_t* semaphore) noexcept {
  record_wake(describe_semaphore(semaphore), Measure::signals, MUTRACE_CALLER());
  return real().sem_post(semaphore);
}

MUTRACE_EXPORT int sem_wait(sem_t* semaphore) {
  return await(semaphore, MUTRACE_CALLER(), [=] { return real().sem_wait(semaphore); });
}

MUTRACE_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return await(semaphore, MUTRACE_CALLER(),
               [=] { return real().sem_timedwait(semaphore, deadline); });
}

MUTRACE_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  return await(semaphore, MUTRACE_CALLER(),
               [=] { return real().sem_clockwait(semaphore, clock, deadline); });
}

MUTRACE_EXPORT int sem_trywait(sem_t* semaphore) noexcept {
  const int result = real().sem_trywait(semaphore);
  record_try(describe_semaphore(semaphore), result == 0, MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_barrier_init(pthread_barrier_t* barrier,
                                        const pthread_barrierattr_t* attributes,
                                        unsigned count) noexcept {
  const int result = real().barrier_init(barrier, attributes, count);
  if (result == 0) record_init(describe_barrier(barrier), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_barrier_destroy(pthread_barrier_t* barrier) noexcept {
  const int result = real().barrier_destroy(barrier);
  if (result == 0) record_destroy(describe_barrier(barrier), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  return Sleep(describe_barrier(barrier), MUTRACE_CALLER())
      .run([=] { return real().barrier_wait(barrier); }, [] {});
}

}  // namespace mutrace
