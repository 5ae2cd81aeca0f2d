#include <pthread.h>

#include "preload/entry/sleep_calls.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_barrier_init);
MUTRACE_REAL(pthread_barrier_destroy);
MUTRACE_REAL(pthread_barrier_wait);

using Barrier = Family<pthread_barrier_t, Kind::barrier>;

}  // namespace

MUTRACE_EXPORT int pthread_barrier_init(pthread_barrier_t* barrier,
                                        const pthread_barrierattr_t* attributes,
                                        unsigned count) noexcept {
  return created<Barrier>(real_pthread_barrier_init(barrier, attributes, count), barrier,
                          MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_barrier_destroy(pthread_barrier_t* barrier) noexcept {
  return destroy<Barrier>(barrier, MUTRACE_CALLER(), real_pthread_barrier_destroy);
}

MUTRACE_EXPORT int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  return sleep_on<Barrier>(barrier, MUTRACE_CALLER(),
                           {[&] { return real_pthread_barrier_wait(barrier); }});
}

}  // namespace mutrace
