#pragma once

#include <ctime>

#include <chrono>

#include "preload/common/layout.hpp"

namespace mutrace {

/// While a program uses no CPU at all, its reporter has nothing to keep time for. It then only
/// looks at the program's CPU time, less and less often. A lock call wakes it at once.
class Doze {
 public:
  using Clock = std::chrono::steady_clock;

  Doze(layout::Header& header, pid_t pid);

  /// Returns whether to doze from now on. `may_begin` is false while anything needs watching.
  bool update(bool may_begin, Ticks now);

  [[nodiscard]] std::chrono::nanoseconds nap() const;

 private:
  layout::Header& header_;
  clockid_t cpu_clock_{};
  bool has_clock_;
  std::int64_t cpu_used_ = 0;
  Clock::time_point stirred_ = Clock::now();
  Clock::time_point due_;
  bool is_on_ = false;
};

}  // namespace mutrace
