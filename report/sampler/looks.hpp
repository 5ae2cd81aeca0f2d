#pragma once

#include "report/sampler/rounds.hpp"

namespace mutrace {

/// Takes rounds and looks at holders, each at its pace.
class Looks {
 public:
  using Length = Kernel::Length;

  Looks(Kernel& kernel, Rounds& rounds, std::uint64_t rate)
      : kernel_(kernel), rounds_(rounds), pace_(rate), holder_pace_(rate) {}

  /// Returns how long to rest until the next. So many `processes` share the thread, whose CPU time
  /// is `paid_up_to` that reading.
  Length step(std::size_t processes, Length& paid_up_to) {
    pace_.share_among(processes);
    holder_pace_.share_among(processes);
    // Each of the two pays for the wake-ups that it causes.
    const auto cost_since_last = [&] {
      const Length before = std::exchange(paid_up_to, kernel_.own_cpu_time());
      return paid_up_to - before;
    };
    // Straight after a rest, as the program is not as it would have been once we have had a CPU.
    if (const auto now = kernel_.now(); parts_ > 0 && holder_pace_.is_due(now - last_look_)) {
      const Length passed = now - std::exchange(last_look_, now);
      const double waiters = rounds_.look_at_holders(passed, std::exchange(planned_, {}));
      holder_pace_.note_look(passed, cost_since_last(), waiters);
    }
    if (--parts_ <= 0) {
      const bool is_idle = rounds_.look_around() && !holder_pace_.is_needed();
      may_doze_ = is_idle && !rounds_.has_open_waits();
      const auto now = kernel_.now();
      const Length rest =
          pace_.rest_after(now - std::exchange(last_round_, now), cost_since_last(), is_idle);
      parts_ =
          holder_pace_.parts_of(rest, holder_pace_.is_needed() && spare_cpu_.is_there(kernel_));
      part_ = rest / parts_;
    }
    planned_ += part_;
    return part_;
  }

  /// No thread runs, and none is in a wait that only we can time.
  [[nodiscard]] bool may_doze() const { return may_doze_; }

 private:
  Kernel& kernel_;
  Rounds& rounds_;
  Pace pace_;
  HolderPace holder_pace_;
  SpareCpu spare_cpu_{rounds_.cpus()};
  Kernel::Instant last_round_ = kernel_.now();
  Kernel::Instant last_look_ = last_round_;
  /// What is left of the rest between two rounds.
  int parts_ = 0;
  Length part_{};
  Length planned_{};
  bool may_doze_ = false;
};

}  // namespace mutrace
