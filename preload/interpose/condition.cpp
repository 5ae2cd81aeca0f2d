// Sleeping on a condition variable ends the hold of its mutex, and waking starts a new one. glibc
// retakes the mutex inside the call, so any wait for it there cannot be told from the sleep.

#include "preload/interpose/mutex.hpp"
#include "preload/interpose/real.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/release.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {
namespace {

Lock describe_condition(pthread_cond_t* condition) {
  return describe(condition, layout::Primitive::condition);
}

template <typename Call>
int await(pthread_cond_t* condition, pthread_mutex_t* mutex, std::uintptr_t caller, Call call) {
  prepare_image();
  if (!glibc::is_valid(glibc::kind_of(mutex))) return call();
  const Request request{describe(mutex), Mode::exclusive, caller};
  const auto nothing = [] { return 0; };
  const auto retaken = [&] { acquire_directly(request, nothing); };

  release(request.lock, caller, nothing);
  // A thread that is cancelled in its sleep retakes the mutex as well.
  const int result = Sleep(describe_condition(condition), caller).run(call, retaken);
  if (result == 0 || result == ETIMEDOUT || result == EOWNERDEAD) retaken();
  return result;
}

}  // namespace

int init_condition(pthread_cond_t* condition, const pthread_condattr_t* attributes,
                   std::uintptr_t caller) {
  const int result = real().cond_init(condition, attributes);
  if (result == 0) record_init(describe_condition(condition), caller);
  return result;
}

int destroy_condition(pthread_cond_t* condition, std::uintptr_t caller) {
  const int result = real().cond_destroy(condition);
  if (result == 0) record_destroy(describe_condition(condition), caller);
  return result;
}

int signal_condition(pthread_cond_t* condition, std::uintptr_t caller) {
  record_wake(describe_condition(condition), Measure::signals, caller);
  return real().cond_signal(condition);
}

int broadcast_condition(pthread_cond_t* condition, std::uintptr_t caller) {
  record_wake(describe_condition(condition), Measure::broadcasts, caller);
  return real().cond_broadcast(condition);
}

int await_condition(pthread_cond_t* condition, pthread_mutex_t* mutex, std::uintptr_t caller) {
  return await(condition, mutex, caller,
               [&] { return real_functions.cond_wait(condition, mutex); });
}

int await_condition_until(pthread_cond_t* condition, pthread_mutex_t* mutex,
                          const timespec* deadline, std::uintptr_t caller) {
  const auto call = [&] { return real().cond_timedwait(condition, mutex, deadline); };
  // With a malformed time the mutex is never released.
  return is_valid_deadline(CLOCK_REALTIME, deadline) ? await(condition, mutex, caller, call)
                                                     : call();
}

// exports.map gives these glibc's current version. A program built against the old one has a
// condition variable of another layout, and must keep reaching glibc's old code.

MUTRACE_EXPORT int pthread_cond_init(pthread_cond_t* condition,
                                     const pthread_condattr_t* attributes) noexcept {
  return init_condition(condition, attributes, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  return destroy_condition(condition, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return signal_condition(condition, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  return broadcast_condition(condition, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return await_condition(condition, mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                          const timespec* deadline) {
  return await_condition_until(condition, mutex, deadline, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                          clockid_t clock, const timespec* deadline) {
  const auto call = [&] { return real().cond_clockwait(condition, mutex, clock, deadline); };
  return is_valid_deadline(clock, deadline) ? await(condition, mutex, MUTRACE_CALLER(), call)
                                            : call();
}

}  // namespace mutrace
