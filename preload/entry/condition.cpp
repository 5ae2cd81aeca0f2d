// Sleeping on a condition variable ends the hold of its mutex, and waking starts a new one.

#include "preload/base/cancellation.hpp"
#include "preload/entry/c11.hpp"
#include "preload/entry/clock_calls.hpp"
#include "preload/entry/lock_calls.hpp"
#include "preload/entry/sleep_calls.hpp"
#include "preload/locks/mutex.hpp"
#include "preload/locks/sleepers.hpp"

namespace mutrace {
namespace {

// exports.map gives ours glibc's current version. A program built against the old one has a
// condition variable of another layout, and must keep reaching glibc's old code.
MUTRACE_REAL(pthread_cond_destroy);
MUTRACE_REAL(pthread_cond_signal);
MUTRACE_REAL(pthread_cond_broadcast);
MUTRACE_REAL(pthread_cond_wait);
MUTRACE_REAL(pthread_cond_timedwait);
MUTRACE_REAL(pthread_cond_clockwait);

int await(pthread_cond_t* condition, pthread_mutex_t* mutex, std::uintptr_t caller,
          const timespec* deadline, Callback real_call) {
  Retake retake{};
  const auto retaken = [&] {
    if (!retake.length && is_taken_quickly<Mutex>(mutex, caller)) return;
    Call call = call_to<Mutex>(Act::acquire, mutex, caller);
    record_retake(call, retake.length, retake.charged);
  };
  {
    Call call = call_to<Mutex>(Act::release, mutex, caller);
    prepare_retake(call, reinterpret_cast<std::uintptr_t>(condition));
    release_for_sleep(call);
  }
  const SleepRequest request{
      .real_call = real_call, .has_deadline = deadline != nullptr, .deadline = deadline};
  // A thread that is cancelled in its sleep retakes the mutex as well.
  const int result = unless_unwound(
      [&] { return sleep_on<Condition>(condition, caller, request, &retake); }, retaken);
  if (result == 0 || result == ETIMEDOUT || result == EOWNERDEAD) retaken();
  return result;
}

int await(pthread_cond_t* condition, pthread_mutex_t* mutex, std::uintptr_t caller) {
  return await(condition, mutex, caller, nullptr,
               [&] { return real_pthread_cond_wait(condition, mutex); });
}

int await_until(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline,
                std::uintptr_t caller) {
  const auto call = [&] { return real_pthread_cond_timedwait(condition, mutex, deadline); };
  // With a malformed time the mutex is never released.
  return is_valid_deadline(CLOCK_REALTIME, deadline)
             ? await(condition, mutex, caller, deadline, call)
             : call();
}

}  // namespace

MUTRACE_EXPORT int pthread_cond_init(pthread_cond_t* condition,
                                     const pthread_condattr_t* attributes) noexcept {
  return created<Condition>(real_pthread_cond_init(condition, attributes), condition,
                            MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  return destroy<Condition>(condition, MUTRACE_CALLER(), real_pthread_cond_destroy);
}

MUTRACE_EXPORT int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return wake<Condition, false, real_pthread_cond_signal>(condition, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  return wake<Condition, true, real_pthread_cond_broadcast>(condition, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return await(condition, mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                          const timespec* deadline) {
  return await_until(condition, mutex, deadline, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                          clockid_t clock, const timespec* deadline) {
  const auto call = [&] {
    // Where glibc lacks the function, `__wrefs` says which clock the timed one goes by.
    constexpr std::size_t kFlagsWord = 9;
    const clockid_t own_clock =
        (peek(reinterpret_cast<const unsigned*>(condition)[kFlagsWord]) & 2) != 0 ? CLOCK_MONOTONIC
                                                                                  : CLOCK_REALTIME;
    return call_by_clock(real_pthread_cond_clockwait, real_pthread_cond_timedwait, own_clock, clock,
                         deadline, condition, mutex);
  };
  return is_valid_deadline(clock, deadline)
             ? await(condition, mutex, MUTRACE_CALLER(), deadline, call)
             : call();
}

MUTRACE_EXPORT int cnd_init(cnd_t* condition) {
  return c11_result(created<Condition>(real_pthread_cond_init(posix(condition), nullptr),
                                       posix(condition), MUTRACE_CALLER()));
}

MUTRACE_EXPORT void cnd_destroy(cnd_t* condition) {
  destroy<Condition>(posix(condition), MUTRACE_CALLER(), real_pthread_cond_destroy);
}

MUTRACE_EXPORT int cnd_signal(cnd_t* condition) {
  return c11_result(
      wake<Condition, false, real_pthread_cond_signal>(posix(condition), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_broadcast(cnd_t* condition) {
  return c11_result(
      wake<Condition, true, real_pthread_cond_broadcast>(posix(condition), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_wait(cnd_t* condition, mtx_t* mutex) {
  return c11_result(await(posix(condition), posix(mutex), MUTRACE_CALLER()));
}

MUTRACE_EXPORT int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* deadline) {
  return c11_result(await_until(posix(condition), posix(mutex), deadline, MUTRACE_CALLER()));
}

}  // namespace mutrace
