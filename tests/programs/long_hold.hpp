#pragma once

// One long hold and a waiter, for any kind of lock. The waiter tells how long it waited.

#include "tests/programs/scenario.hpp"

inline std::atomic<bool> is_held;
inline std::atomic<bool> has_waiter;

inline void hold_for_long() { is_kept_in() ? stay_until_seen() : pause_for(400ms); }

/// For inside the lock.
inline void keep_others_waiting() {
  is_held = true;
  while (!has_waiter) pause_for(100us);
  hold_for_long();
}

inline void long_hold(void (*holder)(), void (*waiter)()) {
  std::thread other([=] {
    while (!is_held) pause_for(100us);
    const std::int64_t start = clock_ns();
    has_waiter = true;
    waiter();
    tell("waited", clock_ns() - start);
  });
  holder();
  other.join();
}

/// A scenario whose functions are NAME_holder and NAME_waiter.
#define LONG_HOLD(name, take, take_as_waiter, release, release_as_waiter) \
  FRAME static void name##_holder() {                                     \
    take;                                                                 \
    keep_others_waiting();                                                \
    release;                                                              \
    no_tail_call();                                                       \
  }                                                                       \
  FRAME static void name##_waiter() {                                     \
    take_as_waiter;                                                       \
    release_as_waiter;                                                    \
    no_tail_call();                                                       \
  }                                                                       \
  SCENARIO(name) { long_hold(name##_holder, name##_waiter); }

#define LONG_HOLD_OF(name, take, release) LONG_HOLD(name, take, take, release, release)
