#include <fmt/format.h>

#include "report/names/function_names.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

bool has_perf(const Sampling& sampling) {
  return sampling.timer_refusal == TimerRefusal::none ||
         sampling.timer_refusal == TimerRefusal::attached;
}

std::string why_no_whole_stacks(const Sampling& sampling) {
  if (sampling.timer_refusal == TimerRefusal::turned_off)
    return "Whole stacks need perf events, which MUTRACE_NO_TIMERS turns off.";
  if (sampling.state == Sampling::State::refused) return "The sampler may not read this process.";
  if (has_perf(sampling))
    return "Perf events miss the briefest holds, and without privileges, time in the kernel.";
  return "Whole stacks need perf events, which were refused. To allow them, set "
         "kernel.perf_event_paranoid to 2 or less, or give CAP_PERFMON. Under a seccomp filter, as "
         "in a container, only the capability helps, and the filter must allow perf_event_open.";
}

}  // namespace

std::string activity_text(const InsidePart& part) {
  constexpr std::size_t kLongestCallee = 16;
  const std::string& callee = part.callee;
  const std::string& detail = part.detail;
  const bool is_plain = !callee.empty() && callee.size() <= kLongestCallee && callee[0] != '_';
  const std::string place = (part.in_or_after ? " in or after"
                             : is_plain       ? " in"
                                              : "") +
                            (is_plain ? " " + callee : "");
  switch (part.activity) {
    case Activity::handover:
      return "handing the lock over to a waiter that had to wake";
    case Activity::running:
      return "running" + place;
    case Activity::system_call:
      return detail.empty() ? "blocked" : "blocked in " + detail;
    case Activity::sleep:
      return "blocked in a sleep";
    case Activity::page_fault:
      return "blocked in a page fault";
    case Activity::lock:
      return detail.empty() ? "blocked on another lock" : "blocked on the lock " + detail;
    case Activity::preempted:
      return part.frames.empty() && place.empty() ? "preempted: ready to run, but without a CPU"
                                                  : "preempted" + place;
    case Activity::throttled:
      return part.frames.empty() && place.empty() ? "throttled by its cgroup's CPU quota"
                                                  : "throttled" + place;
    case Activity::stopped:
      return "stopped with its process";
    case Activity::unsampled:
      break;
  }
  return "not sampled";
}

std::string Wording::title_of(const InsidePart& part) const {
  return activity_text(part) +
         (part.frames.empty() ? "" : ", " + label_of(profile_[part.frames[0]]));
}

std::string Wording::fullness(const Lock& lock) const {
  const std::optional<Fullness> full = fullness_of(profile_, lock);
  // A lower bound of next to nothing tells nothing.
  if (!full || (full->held.certainty == Certainty::at_least && full->held < 0.001)) return "";
  const bool has_readers =
      lock.shared.acquired > 0 || (lock.kind == Kind::rwlock && !lock.acquired().is_known());
  std::string held =
      fmt::format("{}held {}{} of the run", lock.instances > 1 ? "the hottest was " : "",
                  has_readers ? "by writers " : "", percent(full->held));
  // Long before a distant limit is reached, the waiting will have set a nearer one.
  if (full->headroom == 0 || full->headroom > 4) return held;
  return fmt::format("{}: until that changes, more cores can {} at most", held,
                     full->headroom < 2
                         ? "add " + percent(full->headroom - 1)
                         : fmt::format("give {:.1f} times the work", full->headroom));
}

std::string Wording::inside_note(const Lock& lock, const std::vector<InsidePart>* shown) const {
  const bool is_short = shown != nullptr;
  const Sampling& sampling = profile_.sampling;
  if (!lock.knows_inside()) {
    const bool has_holders = std::ranges::any_of(lock.holders, [](const Holder& holder) {
      return holder.stack != StackId::unknown || holder.acquired_at != StackId::unknown;
    });
    if (profile_.is_attached && lock.kind == Kind::rwlock && lock.holding_threads.empty())
      return "An rwlock does not name its readers, and no writer was seen to hold it.";
    if (share_of(lock.wait_for_processes(), lock.wait()) > 0.5) return "";
    if (is_short || !has_holders || sampling.state == Sampling::State::absent) return "";
    return sampling.state == Sampling::State::turned_off ||
                   sampling.state == Sampling::State::no_reporter
               ? "What the holder was doing was not sampled."
               : fmt::format("Too few samples ({}) to say what the holder was doing.",
                             lock.inside_samples);
  }
  constexpr double kNotable = 0.1;
  const auto is_shown = [&](const auto& test) {
    return !is_short || std::ranges::any_of(*shown, test);
  };
  const bool has_unplaced =
      share_inside(lock,
                   [](const Inside& each) {
                     return each.activity == Activity::running && each.unplaced;
                   }) >= kNotable &&
      is_shown([](const InsidePart& part) {
        return part.activity == Activity::running && part.frames.empty();
      });
  const bool has_latest_calls =
      share_inside(lock, &Inside::in_or_after) >= kNotable && is_shown(&InsidePart::in_or_after);
  if (!has_unplaced && !has_latest_calls) return "";
  const bool lacks_remedy = sampling.state != Sampling::State::refused && has_perf(sampling);
  return fmt::format(
      "{}{}{}",
      has_latest_calls ? "\"In or after\" is the holder's latest call: the time is in that, or in "
                         "the lines before its next. "
                       : "",
      has_unplaced && !is_short ? "Where it was only \"running\", its stack did not tell where. "
                                : "",
      is_short && lacks_remedy ? "" : why_no_whole_stacks(sampling));
}

}  // namespace mutrace
