#pragma once

// What a scenario needs to meddle with its own recording.

#include "preload/common/layout.hpp"
#include "tests/programs/scenario.hpp"

inline mutrace::layout::Header& arena_header() {
  std::ifstream mappings("/proc/self/maps");
  const char* const recording = std::getenv("MUTRACE_RECORDING");  // NOLINT(concurrency-mt-unsafe)
  const char* const name = recording != nullptr ? recording : "memfd:mutrace";
  std::string line;
  while (std::getline(mappings, line) &&
         (line.find(name) == std::string::npos || line.find(" 00000000 ") == std::string::npos)) {
  }
  return *reinterpret_cast<mutrace::layout::Header*>(std::stoul(line, nullptr, 16));
}

/// The reporter that this process started.
inline pid_t reporter() {
  while (arena_header().handshake.reporter.load() == 0) pause_for(1ms);
  return static_cast<pid_t>(arena_header().handshake.reporter.load());
}

/// Lasts for `length` from the reporter's next beat on, and returns that time.
inline std::int64_t pause_after_a_beat(std::chrono::nanoseconds length) {
  const auto& beat = arena_header().beat.latest;
  for (const std::uint64_t first = beat.load(); beat.load() == first;) pause_for(500us);
  const std::int64_t start = clock_ns();
  pause_for(length);
  return clock_ns() - start;
}
