#pragma once

// The mutex and condition calls with an explicit caller, for the C11 functions to share.

#include <pthread.h>

#include <cstdint>
#include <ctime>

#include "preload/process/image.hpp"
#include "preload/record/glibc_locks.hpp"

namespace mutrace {

inline Lock describe(pthread_mutex_t* mutex) {
  return glibc::describe(mutex, glibc::kind_of(mutex), image.may_stamp);
}

/// glibc refuses other clocks, and a malformed time, before it looks at the lock.
inline bool is_lock_clock(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}
inline bool is_valid_deadline(clockid_t clock, const timespec* deadline) {
  return deadline == nullptr ||
         (is_lock_clock(clock) && deadline->tv_nsec >= 0 && deadline->tv_nsec < 1'000'000'000);
}

int lock_mutex(pthread_mutex_t* mutex, std::uintptr_t caller);
int try_mutex(pthread_mutex_t* mutex, std::uintptr_t caller);
int lock_mutex_until(pthread_mutex_t* mutex, const timespec* deadline, std::uintptr_t caller);
int unlock_mutex(pthread_mutex_t* mutex, std::uintptr_t caller);
int destroy_mutex(pthread_mutex_t* mutex, std::uintptr_t caller);

int init_condition(pthread_cond_t* condition, const pthread_condattr_t* attributes,
                   std::uintptr_t caller);
int destroy_condition(pthread_cond_t* condition, std::uintptr_t caller);
int signal_condition(pthread_cond_t* condition, std::uintptr_t caller);
int broadcast_condition(pthread_cond_t* condition, std::uintptr_t caller);
int await_condition(pthread_cond_t* condition, pthread_mutex_t* mutex, std::uintptr_t caller);
int await_condition_until(pthread_cond_t* condition, pthread_mutex_t* mutex,
                          const timespec* deadline, std::uintptr_t caller);

}  // namespace mutrace
