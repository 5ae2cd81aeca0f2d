#pragma once

// Work of a known length, for the holders in inside.cpp and inside_hazards.cpp.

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

/// Has each thread do `step` again and again.
inline void repeat(int threads, std::chrono::nanoseconds length,
                   const std::function<void()>& step) {
  const std::int64_t end = clock_ns() + length.count();
  in_threads(threads, [&] {
    while (clock_ns() < end) step();
  });
}
