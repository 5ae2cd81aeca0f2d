#pragma once

// Whether a process has more threads ready to run than CPUs to run them.

#include <sched.h>
#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <span>

#include "preload/common/layout.hpp"

namespace mutrace {

/// Keeps layout::Crowding up to date, for at most 0.5% of a CPU.
class CrowdingSampler {
 public:
  CrowdingSampler(std::span<std::byte> arena, pid_t pid) : arena_(arena), pid_(pid) {}

  [[nodiscard]] bool is_due() const { return std::chrono::steady_clock::now() >= due_; }
  /// So many `processes` share that part of a CPU.
  void sample(std::size_t processes);

 private:
  void count_runnable();

  std::span<std::byte> arena_;
  pid_t pid_;
  std::chrono::steady_clock::time_point due_;
  /// The number of samples with each number of runnable threads.
  std::map<std::uint32_t, std::uint64_t> seen_;
  std::uint64_t samples_ = 0;
  /// Where the threads that were seen runnable may run.
  cpu_set_t allowed_{};
  std::optional<double> quota_;
};

}  // namespace mutrace
