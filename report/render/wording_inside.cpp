#include <fmt/format.h>

#include <array>

#include "report/analysis/function_names.hpp"
#include "report/render/wording.hpp"

namespace mutrace {

std::string activity_text(Activity activity, const std::string& detail, const std::string& callee) {
  constexpr std::size_t kLongestCallee = 16;
  const bool is_plain = !callee.empty() && callee.size() <= kLongestCallee && callee[0] != '_';
  switch (activity) {
    case Activity::handover:
      return "gone, and a waiter was waking";
    case Activity::running:
      return is_plain ? "running in " + callee : "running";
    case Activity::system_call:
      return detail.empty() ? "blocked" : "blocked in " + detail;
    case Activity::sleep:
      return "blocked in a sleep";
    case Activity::page_fault:
      return "blocked in a page fault";
    case Activity::lock:
      return detail.empty() ? "blocked on another lock" : "blocked on the lock " + detail;
    case Activity::preempted:
      return "preempted: ready to run, but without a CPU";
    case Activity::throttled:
      return "throttled by its cgroup's CPU quota";
    case Activity::stopped:
      return "stopped with its process";
    case Activity::unsampled:
      break;
  }
  return "not sampled";
}

std::string Wording::title_of(const InsidePart& part) const {
  return activity_text(part.activity, part.detail, part.callee) +
         (part.frames.empty() ? "" : ", " + label_of(profile_[part.frames[0]]));
}

std::string Wording::fullness(const Lock& lock) const {
  const std::optional<Fullness> full = fullness_of(profile_, lock);
  // A lower bound of next to nothing tells nothing.
  if (!full || (full->is_least && full->held < 0.001)) return "";
  std::string held = fmt::format(
      "{}held {}{}{} of the run{}", lock.instances > 1 ? "each " : "",
      lock.shared.acquired > 0 || (lock.kind == Kind::rwlock && lock.locked_unknown) ? "by writers "
                                                                                     : "",
      full->is_least ? "at least " : "", percent(full->held, full->is_least || lock.hold_estimated),
      lock.instances > 1 ? " on average" : "");
  if (full->headroom == 0) return held;
  return fmt::format("{}: this work can grow {} at most, however many cores are added", held,
                     full->headroom < 2 ? "by " + percent(full->headroom - 1)
                                        : fmt::format("{:.1f} times", full->headroom));
}

std::string Wording::inside_note(const Lock& lock) const {
  const Sampling& sampling = profile_.sampling;
  if (!knows_inside(lock)) {
    const bool has_holders = std::ranges::any_of(lock.holders, [](const Holder& holder) {
      return holder.stack != StackId::unknown || holder.acquired_at != StackId::unknown;
    });
    if (profile_.is_attached && lock.kind == Kind::rwlock && lock.holding_threads.empty())
      return "An rwlock does not name its readers, and no writer was seen to hold it.";
    if (!has_holders || sampling.state == Sampling::State::absent) return "";
    return sampling.state == Sampling::State::turned_off ||
                   sampling.state == Sampling::State::no_reporter
               ? "What the holder was doing was not sampled."
               : fmt::format("Too few samples ({}) to say what the holder was doing.",
                             lock.inside_samples);
  }
  const auto runs_nowhere = [](const Inside& inside) {
    return inside.activity == Activity::running && inside.unplaced;
  };
  constexpr double kNotable = 0.1;
  if (share_inside(lock, runs_nowhere) < kNotable) return "";
  constexpr std::array kCauses{"too few samples gave a stack", "MUTRACE_NO_TIMERS is set",
                               "this kernel is too old for our timers",
                               "the program has a profiler's signal handler, so we set no timers",
                               "the system refused our timers"};
  if (sampling.timer_refusal == TimerRefusal::attached)
    return "Where it was running is not known: the holds were too brief for perf events, or it ran "
           "in the kernel. Starting the program under mutrace shows that.";
  if (sampling.timer_refusal == TimerRefusal::attached_without_perf)
    return "Where it was running is not known, as perf events were refused. To get those stacks, "
           "attach as root or with CAP_PERFMON, set kernel.perf_event_paranoid to 2 or less, or "
           "start the program under mutrace. A container must allow perf_event_open too.";
  return fmt::format("Where it was running is not known: {}{}.",
                     kCauses.at(position(sampling.timer_refusal)),
                     sampling.timer_refusal == TimerRefusal::none
                         ? ""
                         : ", and perf events were refused or the holds too brief for them");
}

}  // namespace mutrace
