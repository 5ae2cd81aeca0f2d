#pragma once

// Work of a known length, for holders.

#include <poll.h>

#include <functional>
#include <mutex>

#include "tests/programs/scenario.hpp"

inline std::int64_t cpu_ns() {
  const timespec time = deadline_in(0s, CLOCK_THREAD_CPUTIME_ID);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// It is CPU time, so that a busy machine takes none of it away. Nearly all is in the caller's own
/// instructions.
[[gnu::always_inline]] inline void compute_for(std::chrono::nanoseconds length) {
  for (const std::int64_t end = cpu_ns() + length.count(); cpu_ns() < end;) {
    for (int i = 0; i < 20'000; ++i) asm volatile("");
  }
}

/// A function that no other is folded into.
#define WORK(name, body)                                    \
  FRAME static void name(std::chrono::nanoseconds length) { \
    static volatile int calls = 0;                          \
    calls = calls + 1;                                      \
    body;                                                   \
    no_tail_call();                                         \
  }

inline void poll_for(std::chrono::nanoseconds length) {
  poll(nullptr, 0, static_cast<int>(length / 1ms));
}

/// Has each thread do `step` again and again, at least once, while the test keeps up that state.
inline void repeat(int threads, const std::function<void()>& step, int state = 0) {
  in_threads(threads, [&] {
    do step();
    while (is_kept_in(state));
  });
}

/// Steps of an empty loop in a microsecond.
inline std::int64_t steps_per_us() {
  constexpr std::int64_t kSteps = 1'000'000;
  std::int64_t shortest = INT64_MAX;
  for (int round = 0; round < 10; ++round) {
    const std::int64_t start = clock_ns();
    for (std::int64_t i = 0; i < kSteps; ++i) asm volatile("");
    shortest = std::min(shortest, clock_ns() - start);
  }
  return kSteps * 1000 / shortest;
}

inline void keep_to_one_cpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}
