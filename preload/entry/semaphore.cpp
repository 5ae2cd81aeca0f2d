#include <semaphore.h>

#include "preload/entry/clock_calls.hpp"
#include "preload/entry/sleep_calls.hpp"
#include "preload/locks/sleepers.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(sem_init);
MUTRACE_REAL(sem_destroy);
MUTRACE_REAL(sem_post);
MUTRACE_REAL(sem_wait);
MUTRACE_REAL(sem_trywait);
MUTRACE_REAL(sem_timedwait);
MUTRACE_REAL(sem_clockwait);

[[gnu::noinline]] void record_try(sem_t* semaphore, std::uintptr_t caller, bool succeeded) {
  Call call = call_to<Semaphore>(Act::signal, semaphore, caller);
  succeeded ? record_taken(call) : record_failed_try(call, Mode::exclusive);
}

/// Returns the result of the try.
[[gnu::always_inline]] inline int note_try(sem_t* semaphore, std::uintptr_t caller,
                                           bool succeeded) {
  if (!quick::tried(this_thread, reinterpret_cast<std::uintptr_t>(semaphore), caller, succeeded))
    record_try(semaphore, caller, succeeded);
  return succeeded ? 0 : -1;
}

/// The recorder leaves errno alone, so it is still the real call's on return.
[[gnu::noinline]] int await(sem_t* semaphore, std::uintptr_t caller, bool has_deadline,
                            Callback real_call) {
  const auto call = [&] { return real_call() == 0 ? 0 : errno; };
  return sleep_on<Semaphore>(semaphore, caller, {call, has_deadline}) == 0 ? 0 : -1;
}

/// Whether a try has taken it. One that fails leaves no trace in errno.
[[gnu::always_inline]] inline bool succeeds(auto attempt) {
  const int saved_errno = errno;
  if (attempt() == 0) return true;
  errno = saved_errno;
  return false;
}

/// Its try is the same call with a deadline that has passed, which is a cancellation point just
/// where the real one is.
int await_until(sem_t* semaphore, std::uintptr_t caller, clockid_t clock, const timespec* deadline,
                auto real_call) {
  static constexpr timespec kPast{-1, 0};
  if (!is_valid_deadline(clock, deadline)) return real_call(deadline);
  if (succeeds([&] { return real_call(&kPast); })) return note_try(semaphore, caller, true);
  return await(semaphore, caller, true, [&] { return real_call(deadline); });
}

}  // namespace

MUTRACE_EXPORT int sem_init(sem_t* semaphore, int shared, unsigned value) noexcept {
  return created<Semaphore>(real_sem_init(semaphore, shared, value), semaphore, MUTRACE_CALLER());
}

MUTRACE_EXPORT int sem_destroy(sem_t* semaphore) noexcept {
  return destroy<Semaphore>(semaphore, MUTRACE_CALLER(), real_sem_destroy);
}

MUTRACE_EXPORT int sem_post(sem_t* semaphore) noexcept {
  return wake<Semaphore, false, real_sem_post>(semaphore, MUTRACE_CALLER());
}

MUTRACE_EXPORT int sem_wait(sem_t* semaphore) {
  // It is a cancellation point even when it need not sleep.
  glibc_pthread_testcancel();
  if (succeeds([&] { return real_sem_trywait(semaphore); }))
    return note_try(semaphore, MUTRACE_CALLER(), true);
  return await(semaphore, MUTRACE_CALLER(), false, [=] { return real_sem_wait(semaphore); });
}

MUTRACE_EXPORT int sem_timedwait(sem_t* semaphore, const timespec* deadline) {
  return await_until(semaphore, MUTRACE_CALLER(), CLOCK_REALTIME, deadline,
                     [&](const timespec* until) { return real_sem_timedwait(semaphore, until); });
}

MUTRACE_EXPORT int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* deadline) {
  return await_until(semaphore, MUTRACE_CALLER(), clock, deadline, [&](const timespec* until) {
    return call_by_clock(real_sem_clockwait, real_sem_timedwait, CLOCK_REALTIME, clock, until,
                         semaphore);
  });
}

MUTRACE_EXPORT int sem_trywait(sem_t* semaphore) noexcept {
  return note_try(semaphore, MUTRACE_CALLER(), real_sem_trywait(semaphore) == 0);
}

}  // namespace mutrace
