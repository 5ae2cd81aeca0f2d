#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

#include "preload/common/layout.hpp"

namespace mutrace {

/// While a program uses no CPU at all, its reporter has nothing to keep time for. It then only
/// looks at the program's CPU time, less and less often. A lock call wakes it at once.
class Doze {
 public:
  using Clock = std::chrono::steady_clock;

  Doze(layout::Header& header, pid_t pid)
      : header_(header), has_clock_(clock_getcpuclockid(pid, &cpu_clock_) == 0) {}

  /// Returns whether to doze from now on. `may_begin` says no while anything needs watching.
  bool update(const auto& may_begin, Ticks now) {
    const Clock::time_point at = Clock::now();
    if (!has_clock_ || (!is_on_ && at < due_)) return false;
    due_ = at + std::chrono::milliseconds(500);
    const std::int64_t used = read_nanoseconds(cpu_clock_);
    if (std::exchange(cpu_used_, used) != used || (is_on_ && !header_.window.is_dozing()))
      stirred_ = at;
    const bool dozes = at - stirred_ >= std::chrono::seconds(1) && (is_on_ || may_begin());
    if (std::exchange(is_on_, dozes) != dozes) {
      header_.beat.advance(now);
      header_.window.set_dozing(dozes);
    }
    return dozes;
  }

  [[nodiscard]] std::chrono::nanoseconds nap() const {
    // No longer than the sampler may rest and still count the time as watched.
    return std::min<std::chrono::nanoseconds>((Clock::now() - stirred_) / 16,
                                              std::chrono::milliseconds(240));
  }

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
