// The first lines of a report. They give an all-clear only where nothing speaks against it.

#include <fmt/format.h>

#include <algorithm>

#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

/// Empty if no lock's acquisitions are known.
std::string acquisitions_text(const Report& profile) {
  std::uint64_t locks = 0;
  std::uint64_t acquired = 0;
  std::uint64_t contended = 0;
  for (const Lock& lock : profile.locks) {
    if (!lock.acquired().is_known()) continue;
    locks += lock.instances;
    acquired += lock.acquired();
    contended += lock.contended();
  }
  if (locks == 0) return "";
  const double share =
      static_cast<double>(contended) / static_cast<double>(std::max<std::uint64_t>(acquired, 1));
  const bool has_others = std::ranges::any_of(
      profile.locks, [](const Lock& lock) { return !lock.acquired().is_known(); });
  return fmt::format("{}{}, {} acquisition{}, {} contended.",
                     has_others ? "Where acquisitions can be counted: " : "",
                     counted(locks, "lock"), short_count(acquired), acquired == 1 ? "" : "s",
                     profile.wait() == Nanoseconds{} ? "none" : percent(share) + " of them");
}

/// Why waits that only the sampler sees may be missing. Empty if it saw enough.
std::string sampling_note(const Report& profile) {
  if (profile.thread_count < 2 && !profile.is_attached) return "";
  const std::string_view waits =
      profile.is_attached ? "waits" : "waits for malloc and the other locks that only it sees";
  const std::string unseen = fmt::format("so {} are missing.", waits);
  const Sampling& sampling = profile.sampling;
  switch (sampling.state) {
    case Sampling::State::turned_off:
      return fmt::format("The sampler was turned off, {}", unseen);
    case Sampling::State::no_reporter:
      return fmt::format("The sampler did not run, as there was no reporter process, {}", unseen);
    case Sampling::State::refused:
      return fmt::format("The sampler may not read this process ({}), {}", sampling.error, unseen);
    case Sampling::State::absent:
      return "An earlier version saved this profile, and it saw only pthread and annotated locks.";
    case Sampling::State::working:
      break;
  }
  if (sampling.missed > std::max<Nanoseconds>(300ms, profile.runtime / 20)) {
    return fmt::format("The sampler did not get to run for {}, {}", duration_text(sampling.missed),
                       unseen);
  }
  if (sampling.slowest_sweep > std::max<Nanoseconds>(1s, profile.runtime / 4)) {
    return fmt::format("The sampler took up to {} to look at every thread, so {} may be missing.",
                       duration_text(sampling.slowest_sweep),
                       profile.is_attached ? "waits of threads that are seldom busy" : waits);
  }
  return "";
}

}  // namespace

std::vector<std::string> Wording::doubts() const {
  std::vector<std::string> notes;
  for (const auto& [doubt, what] :
       {std::pair{Queue::Doubt::peers, "until their own peers woke them, which may be a lock"},
        {Queue::Doubt::unclear, "in futex waits that could not be classed, and may be locks"}}) {
    Time wait;
    for (const Queue& queue : profile_.queues) {
      if (queue.doubt == doubt) wait += queue.wait;
    }
    if (wait > Nanoseconds{})
      notes.push_back(fmt::format("Threads slept {} {}.", duration_text(wait), what));
  }
  if (const Nanoseconds stopped = profile_.sampling.stopped; stopped > Nanoseconds{}) {
    notes.push_back(
        fmt::format("A signal or a debugger kept the process stopped for {}. Threads that were "
                    "waiting count as waiting for that time too.",
                    duration_text(estimated(stopped))));
  }
  if (std::string note = sampling_note(profile_); !note.empty()) notes.push_back(std::move(note));
  if (profile_.is_attached)
    notes.emplace_back(
        "These are samples from outside. They miss spinning, and take sleep on condition variables "
        "and semaphores for idle time.");
  return notes;
}

std::vector<std::string> Wording::summary() const {
  if (profile_.runtime == Nanoseconds{} && profile_.left_out > Nanoseconds{}) return {};
  std::vector<std::string> lines = doubts();
  const bool is_whole = profile_.narrowed_to.empty();
  const bool is_sure = lines.empty() && is_whole && !profile_.losses.may_hide_waiting();
  const double share = share_of(profile_.wall, profile_.runtime);
  const bool has_waited = profile_.wait() > Nanoseconds{};
  if (!has_waited) {
    lines.insert(is_sure || !is_whole || (profile_.is_attached && profile_.queues.empty())
                     ? lines.begin()
                     : lines.end(),
                 is_sure                ? "No thread waited for a lock."
                 : !is_whole            ? "No waiting matches."
                 : profile_.is_attached ? "No thread was seen waiting for a known lock."
                                        : "No waiting for a known lock was recorded.");
  } else {
    // What is larger comes first.
    lines.insert(
        total_wait(profile_.queues) > profile_.wait() ? lines.end() : lines.begin(),
        fmt::format("Threads waited {} in all for {}locks. At least one was waiting for {} of the "
                    "run ({}).",
                    duration_text(profile_.wait()), profile_.queues.empty() ? "" : "known ",
                    duration_text(profile_.wall), percent(share)));
  }
  if (std::string totals = acquisitions_text(profile_); !totals.empty())
    lines.push_back(std::move(totals));
  constexpr double kNegligible = 0.01;
  if (has_waited && share < kNegligible && is_sure)
    lines.emplace_back("That is little: these locks did not hold this run back.");
  return lines;
}

}  // namespace mutrace
