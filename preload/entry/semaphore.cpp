#include <semaphore.h>

#include "preload/entry/calls.hpp"
#include "preload/entry/clock_calls.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(sem_init);
MUTRACE_REAL(sem_destroy);
MUTRACE_REAL(sem_post);
MUTRACE_REAL(sem_wait);
MUTRACE_REAL(sem_trywait);
MUTRACE_REAL(sem_timedwait);
MUTRACE_REAL(sem_clockwait);

using Semaphore = Family<sem_t, Kind::semaphore>;

/// Peeks instead of trying: sem_wait is a cancellation point even when it need not sleep. The
/// recorder leaves errno alone, so it is still the real call's on return.
int await(sem_t* semaphore, std::uintptr_t caller, bool has_deadline, Callback real_call) {
  int value = 0;
  glibc_sem_getvalue(semaphore, &value);
  const auto call = [&] { return real_call() == 0 ? 0 : errno; };
  return sleep_on<Semaphore>(semaphore, caller, {call, has_deadline, value <= 0}) == 0 ? 0 : -1;
}

}  // namespace

MUTRACE_EXPORT int sem_init(sem_t* semaphore, int shared, unsigned value) noexcept {
  return created<Semaphore>(real_sem_init(semaphore, shared, value), semaphore, MUTRACE_CALLER());
}

MUTRACE_EXPORT int sem_destroy(sem_t* semaphore) noexcept {
  return destroy<Semaphore>(semaphore, MUTRACE_CALLER(), real_sem_destroy);
}

MUTRACE_EXPORT int sem_post(sem_t* semaphore) noexcept {
  wake<Semaphore>(semaphore, MUTRACE_CALLER(), false);
  return real_sem_post(semaphore);
}

MUTRACE_EXPORT int sem_wait(sem_t* semaphore) {
  return await(semaphore, MUTRACE_CALLER(), false, [&] { return real_sem_wait(semaphore); });
}

MUTRACE_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return await(semaphore, MUTRACE_CALLER(), true,
               [&] { return real_sem_timedwait(semaphore, deadline); });
}

MUTRACE_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  return await(semaphore, MUTRACE_CALLER(), true, [&] {
    return call_by_clock(real_sem_clockwait, real_sem_timedwait, CLOCK_REALTIME, clock, deadline,
                         semaphore);
  });
}

MUTRACE_EXPORT int sem_trywait(sem_t* semaphore) noexcept {
  const int result = real_sem_trywait(semaphore);
  Call call = call_to<Semaphore>(Act::signal, semaphore, MUTRACE_CALLER());
  record_try(call, result == 0);
  return result;
}

}  // namespace mutrace
