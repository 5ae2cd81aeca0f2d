// The first lines of a report. They give an all-clear only where nothing speaks against it.

#include <fmt/format.h>

#include <algorithm>

#include "report/names/function_names.hpp"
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

std::string gap_text(Gap gap, const Report& profile) {
  const std::string_view waits =
      profile.is_attached ? "waits" : "waits for malloc and the other locks that only it sees";
  const std::string unseen = fmt::format("so {} are missing.", waits);
  const Sampling& sampling = profile.sampling;
  switch (gap) {
    case Gap::go:
      return "Go's own locks and channels cannot be seen: a goroutine that waits looks idle.";
    case Gap::tokio:
      return "tokio's own locks and channels cannot be seen: a task that waits looks idle.";
    case Gap::postgres:
      return "PostgreSQL's locks on rows and tables cannot be seen: a backend that waits for one "
             "looks idle.";
    case Gap::apache:
      return "Apache's idle workers wait for its accept mutex, so that waiting need be no loss.";
    case Gap::java:
      return "A Java lock whose waiters do not wake each other cannot be told from an idle pool.";
    case Gap::python:
      return "A Python Lock whose waiters do not wake each other cannot be told from an idle "
             "Queue.";
    case Gap::nameless:
      return "In code without symbols, a lock whose holder never waits cannot be told from a "
             "queue.";
    case Gap::spinning_tries:
      return "A try loop spins, and that time counts as running.";
    case Gap::lone_poller:
      return fmt::format("A thread does little but poll, for work or for a lock: {}.",
                         line_of(profile, profile.lone_poller->sleepers[0].frames));
    case Gap::no_clocks:
      return "An earlier version saved this profile, and it did not account for the threads' time.";
    case Gap::sampler_held_up:
      return fmt::format("The sampler did not get to run for {}, {}",
                         duration_text(sampling.missed), unseen);
    case Gap::sampler_slow:
      return fmt::format("The sampler took up to {} to look at every thread, so {} may be missing.",
                         duration_text(sampling.slowest_sweep),
                         profile.is_attached ? "waits of threads that are seldom busy" : waits);
    case Gap::attached:
      return "These are samples from outside. They miss spinning, and take sleep on condition "
             "variables "
             "and semaphores for idle time.";
    case Gap::no_sampler:
      break;
  }
  switch (sampling.state) {
    case Sampling::State::turned_off:
      return fmt::format("The sampler was turned off, {}", unseen);
    case Sampling::State::no_reporter:
      return fmt::format("The sampler did not run, as there was no reporter process, {}", unseen);
    case Sampling::State::refused:
      return fmt::format("The sampler may not read this process ({}), {}", sampling.error, unseen);
    default:
      return "An earlier version saved this profile, and it saw only pthread and annotated locks.";
  }
}

std::string verdict_text(const Report& profile) {
  constexpr std::array kWords{"unsure", "clear", "contended", "hung"};
  std::string text = fmt::format("Verdict: {}.", kWords.at(position(profile.verdict)));
  if (profile.hang) {
    const std::size_t threads = profile.hang->threads;
    return fmt::format("{} {} {} stuck for good.", text, counted(threads, "thread"),
                       threads == 1 ? "is" : "are");
  }
  if (!profile.thread_time || !profile.narrowed_to.empty()) return text;
  const ThreadTime& time = *profile.thread_time;
  return fmt::format("{} The threads' {} were about {}.", text, duration_text(time.lives()),
                     thread_time_text(time));
}

}  // namespace

std::string thread_time_text(const ThreadTime& time) {
  const auto part = [&](Nanoseconds length) { return 100 * share_of(length, time.lives()); };
  return fmt::format(
      "{:.0f}% running, {:.0f}% waiting for a CPU, {:.0f}% waiting for locks, {:.0f}% not "
      "explained, {:.0f}% idle",
      part(time.running), part(time.waiting_for_cpu), part(time.lock_wait), part(time.unexplained),
      part(time.idle));
}

std::vector<std::string> Wording::doubts() const {
  constexpr std::array kDoubts{
      "Threads slept {} until their own peers woke them, which may be a lock.",
      "Threads slept {} in what is used like a lock.",
      "Threads slept {} in waits that could not be classed, and may be locks.",
      "Threads slept or yielded {} between tries of something, which may be a lock.",
      "Threads were blocked {} in the kernel, as for a disk, a full pipe or one of its own locks."};
  std::vector<std::string> notes;
  std::set<Queue::Doubt> said;
  for (const Queue& first : profile_.queues) {
    if (!said.insert(first.doubt).second) continue;
    Time wait;
    for (const Queue& queue : profile_.queues) {
      if (queue.doubt == first.doubt) wait += queue.wait;
    }
    notes.push_back(
        fmt::format(fmt::runtime(kDoubts.at(position(first.doubt))), duration_text(wait)));
  }
  if (const Nanoseconds stopped = profile_.sampling.stopped; stopped > Nanoseconds{}) {
    notes.push_back(
        fmt::format("A signal or a debugger kept the process stopped for {}. Threads that were "
                    "waiting count as waiting for that time too.",
                    duration_text(estimated(stopped))));
  }
  for (const Gap gap : profile_.gaps) notes.push_back(gap_text(gap, profile_));
  return notes;
}

std::string Wording::busy_cpus_note() const {
  if (!profile_.idle_cpus || *profile_.idle_cpus >= std::min(0.5, 0.1 * profile_.cpus)) return "";
  return "No CPU stood idle while threads waited, so less waiting gets more done only where it "
         "saves CPU time too.";
}

std::vector<std::string> Wording::summary() const {
  if (profile_.runtime == Nanoseconds{} && profile_.left_out > Nanoseconds{}) return {};
  if (profile_.hang) return {verdict_text(profile_)};
  std::vector<std::string> lines = doubts();
  const bool is_whole = profile_.narrowed_to.empty();
  const bool is_clear = profile_.verdict == Run::Verdict::clear;
  const bool has_waited = profile_.wait() > Nanoseconds{};
  const std::string waiting =
      has_waited
          ? fmt::format(
                "Threads waited {} in all for {}locks. At least one was waiting for {} of the run "
                "({}).",
                duration_text(profile_.wait()), profile_.queues.empty() ? "" : "known ",
                duration_text(profile_.wall), percent(share_of(profile_.wall, profile_.runtime)))
      : is_clear             ? "No thread waited for a lock."
      : !is_whole            ? "No waiting matches."
      : profile_.is_attached ? "No thread was seen waiting for a known lock."
                             : "No waiting for a known lock was recorded.";
  // What is larger comes first.
  const bool leads = has_waited ? total_wait(profile_.queues) <= profile_.wait()
                                : !is_whole || (profile_.is_attached && profile_.queues.empty());
  lines.insert(leads ? lines.begin() : lines.end(), waiting);
  if (const std::optional<Time> cpu = profile_.call_cpu) {
    lines.insert(
        *cpu > profile_.wait() + total_wait(profile_.queues) ? lines.begin() : lines.end(),
        fmt::format("Lock calls that did not wait took {} of CPU time, which is {} of all.",
                    duration_text(*cpu),
                    percent(estimated(share_of(*cpu, profile_.clocks.value_or(Clocks{}).on_cpu)))));
  }
  Nanoseconds kept{};
  for (const Lock& lock : profile_.locks) kept += total_wait(lock.kept_waiting);
  if (could_matter(kept, profile_)) {
    lines.insert(kept > profile_.wait() ? lines.begin() : lines.end(),
                 fmt::format("It kept other processes waiting for {} in all.",
                             duration_text(estimated(kept))));
  }
  if (profile_.could_have_deadlocked())
    lines.insert(lines.begin(),
                 "This run could have deadlocked: it took locks in opposite orders.");
  lines.insert(lines.begin(), verdict_text(profile_));
  if (std::string busy = busy_cpus_note(); !busy.empty()) {
    lines.push_back(std::move(busy));
  } else if (profile_.idle_cpus) {
    lines.push_back(fmt::format("While threads waited, {:.1f} of {} stood idle.",
                                *profile_.idle_cpus, counted(profile_.cpus, "CPU")));
  }
  const bool was_busy =
      profile_.thread_time && share_of(profile_.thread_time->running, profile_.runtime) > 1.25;
  if (is_clear && was_busy)
    lines.emplace_back("A home-made lock that only spins would count as running.");
  if (std::string totals = acquisitions_text(profile_); !totals.empty())
    lines.push_back(std::move(totals));
  if (has_waited && is_clear && !profile_.call_cpu) {
    // Two threads that print to one stream sleep for 5% of the run, and are five times as fast
    // apart.
    const Lock& first = profile_.locks[0];
    lines.push_back(
        was_busy && first.is_made_of_sleep() && first.wait() >= profile_.runtime / 100
            ? fmt::format(
                  "That is little, but of {} only the sleep is seen. Its calls may cost far more.",
                  title_of(first))
            : "That is little: these locks did not hold this run back.");
  }
  return lines;
}

}  // namespace mutrace
