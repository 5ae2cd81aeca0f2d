#pragma once

// What the scenarios with several processes share.

#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/programs/scenario.hpp"

template <typename T>
T& in_shared_memory() {
  return *new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
      T{};
}

/// Negative if there can be no child.
template <typename Work>
pid_t in_child(Work work) {
  const pid_t child = fork();
  if (child != 0) return child;
  work();
  std::exit(0);  // NOLINT(concurrency-mt-unsafe)
}

/// Returns how many have failed.
inline int await_children() {
  int failed = 0;
  for (int status = 0; wait(&status) > 0;) failed += status != 0 ? 1 : 0;
  return failed;
}

/// A pause that is no retry of anything.
inline void await_value(const std::atomic<int>& word, int least) {
  while (word < least) {
    timeval moment{0, 500};
    select(0, nullptr, nullptr, nullptr, &moment);
  }
}
