#include "report/reporter/doze.hpp"

#include <algorithm>
#include <utility>

namespace mutrace {

using namespace std::chrono_literals;

Doze::Doze(layout::Header& header, pid_t pid)
    : header_(header), has_clock_(clock_getcpuclockid(pid, &cpu_clock_) == 0) {}

bool Doze::update(bool may_begin, Ticks now) {
  const Clock::time_point at = Clock::now();
  if (!has_clock_ || (!is_on_ && at < due_)) return false;
  due_ = at + 500ms;
  const std::int64_t used = read_nanoseconds(cpu_clock_);
  if (std::exchange(cpu_used_, used) != used || (is_on_ && !header_.window.is_dozing()))
    stirred_ = at;
  const bool dozes = at - stirred_ >= 1s && (is_on_ || may_begin);
  if (std::exchange(is_on_, dozes) != dozes) {
    header_.beat.advance(now);
    header_.window.set_dozing(dozes);
  }
  return dozes;
}

std::chrono::nanoseconds Doze::nap() const {
  // No longer than the sampler may rest and still count the time as watched.
  return std::min<std::chrono::nanoseconds>((Clock::now() - stirred_) / 16, 240ms);
}

}  // namespace mutrace
