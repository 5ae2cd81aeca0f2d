#include "report/wording/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "report/names/function_names.hpp"

namespace mutrace {

std::string ending_text(Ending ending) {
  switch (ending.kind) {
    case Ending::Kind::exited:
      return ending.code == 0 ? "exited" : fmt::format("exited with status {}", ending.code);
    case Ending::Kind::killed: {
      const char* const name = sigabbrev_np(ending.code);
      return name != nullptr ? fmt::format("killed by SIG{}", name)
                             : fmt::format("killed by signal {}", ending.code);
    }
    case Ending::Kind::exec:
      return "replaced by exec";
    case Ending::Kind::running:
      return "still running";
    case Ending::Kind::unknown:
      break;
  }
  return "ended";
}

std::string kind_text(const Row& row) {
  return row.implementation.empty() ? std::string(names_of(row.kind).in_reports)
                                    : row.implementation;
}

std::string kind_text(const Lock& lock) {
  if (!lock.implementation.empty()) return lock.implementation;
  constexpr std::array kVarieties{"", "recursive ", "error-checking ",   "adaptive ",
                                  "", "",           "writer-preferring "};
  constexpr std::array kProtocols{"", "priority-inheriting ", "priority-protected "};
  return fmt::format(
      "{}{}{}{}{}", lock.process_shared ? "process-shared " : "", lock.robust ? "robust " : "",
      kProtocols.at(static_cast<std::size_t>(lock.protocol)),
      kVarieties.at(static_cast<std::size_t>(lock.variety)), names_of(lock.kind).in_reports);
}

bool shows_holding_threads(const Report& profile, const Lock& lock) {
  return !lock.holding_threads.empty() && (!profile.knows_lock_calls() || lock.is_the_kernels());
}

std::string holders_title(const Report& profile, const Lock& lock) {
  if (shows_holding_threads(profile, lock)) return "Seen holding it in";
  return lock.is_made_of_sleep() && !lock.hold().is_known() && !lock.is_sampled()
             ? "Held by (where it was released)"
             : "Held by";
}

std::vector<std::pair<Nanoseconds, std::string>> holding_threads_of(const Row& lock,
                                                                    std::size_t most) {
  std::map<std::pair<bool, std::string>, std::vector<HoldingThread>> by_name;
  for (const HoldingThread& thread : lock.holding_threads)
    by_name[{thread.is_process || lock.is_the_kernels(), thread.name}].push_back(thread);
  std::vector<std::pair<Nanoseconds, std::string>> entries;
  for (const auto& [key, threads] : by_name) {
    const auto& [is_process, name] = key;
    const std::string_view noun = is_process ? "process" : "thread";
    Nanoseconds rest = total_wait(threads);
    const bool stands_out = threads[0].wait > rest / 2;
    const std::size_t alone = threads.size() <= 2 ? threads.size() : stands_out ? 1 : 0;
    for (std::size_t i = 0; i < alone; ++i) {
      entries.emplace_back(std::min(threads[i].wait, lock.wait().length()),
                           fmt::format("{} {} ({})", noun, threads[i].tid, name));
      rest -= threads[i].wait;
    }
    if (alone < threads.size())
      entries.emplace_back(std::min(rest, lock.wait().length()),
                           fmt::format("{} {} ({})", exact_count(threads.size() - alone),
                                       is_process ? "processes" : "threads", name));
  }
  std::ranges::sort(entries, std::greater{});
  entries.resize(std::min(entries.size(), most));
  return entries;
}

std::string function_text(const Frame& frame) {
  const std::string name = short_name(frame.function);
  return name.empty() ? place_of(frame) : name;
}

std::string timeline_note(const Timeline& timeline) {
  std::string note =
      fmt::format("The timeline has {}, and the holds behind them.",
                  timeline.shortest == Nanoseconds{}
                      ? "every wait"
                      : "the waits of " + duration_text(timeline.shortest) + " or more");
  if (timeline.overwritten > 0)
    note += fmt::format(" Overwritten: {}; MUTRACE_TIMELINE_EVENTS keeps more.",
                        counted(timeline.overwritten, "older event"));
  if (timeline.lost > 0)
    note += fmt::format(" Lost: {}, as the rings may take only half of MUTRACE_MAX_MEMORY.",
                        counted(timeline.lost, "event"));
  return note;
}

std::string event_remark(const Event& event) {
  return fmt::format("{}{}{}{}", event.shared ? " (shared)" : "",
                     event.start_unknown ? " (start unknown)" : "",
                     event.timed_out ? " (timed out)" : "", event.open ? " (still open)" : "");
}

std::vector<std::string> loss_notes(const Losses& losses) {
  std::vector<std::string> notes;
  if (losses.missing_bytes > 0) {
    notes.push_back(fmt::format(
        "The recording is cut short: its file lacks the last {}, so any figure may be too low.",
        size_text(losses.missing_bytes)));
  } else if (losses.damaged_records > 0) {
    notes.push_back(
        fmt::format("The recording is damaged: {} could not be read, so any figure may be "
                    "wrong. Something has written over the recorder's memory, or over its file; or "
                    "that was copied while the program ran.",
                    counted(losses.damaged_records, "record")));
  }
  if (losses.calls + losses.figures + losses.stacks > 0) {
    std::string cause = "Signal handlers or waits nested too deeply.";
    if (!losses.system_error.empty()) {
      cause = fmt::format("The system refused the recorder more than {}: {}.",
                          size_text(losses.memory_used), printable(losses.system_error));
    } else if (losses.memory_used > losses.memory_cap / 2) {
      cause = fmt::format(
          "The recorder reached its cap of {}, which MUTRACE_MAX_MEMORY, `ulimit -v` "
          "and `ulimit -f` limit.",
          size_text(losses.memory_cap));
    }
    notes.push_back(fmt::format(
        "The figures are too low: {}, {} and {} were lost. {}", counted(losses.calls, "lock call"),
        counted(losses.figures, "measurement"), counted(losses.stacks, "stack"), cause));
  }
  if (losses.reporter_restarted)
    notes.emplace_back("The first reporter died or was killed, and this one took over at the end.");
  if (losses.unwatched > Nanoseconds{}) {
    notes.push_back(
        fmt::format("The reporter did not run for {}, so long holds in that time may be missing "
                    "from the hold times. Counts and waits are whole.",
                    duration_text(losses.unwatched)));
  }
  if (losses.folded_rows > 0) {
    notes.push_back(fmt::format(
        "To save memory, the {} that matter least are shown as \"the rest\". Totals are whole.",
        counted(losses.folded_rows, "row")));
  }
  if (losses.shortened_stacks > 0) {
    notes.push_back(
        fmt::format("To save memory, the {} with the least waiting have lost their outer frames.",
                    counted(losses.shortened_stacks, "stack")));
  }
  return notes;
}

std::string Wording::headline() const {
  const std::string_view state = profile_.hang ? ": hung" : "";
  const double seconds =
      std::chrono::duration<double>(profile_.runtime + profile_.left_out).count();
  if (profile_.is_attached && profile_.processes == 1) {
    return fmt::format(
        "{} (pid {}), watched for {:.2f} s, {}, {}, {}{}", profile_.program, profile_.pid, seconds,
        (profile_.ending.kind == Ending::Kind::running ? "" : "then ") +
            ending_text(profile_.ending),
        counted(profile_.thread_count, "thread"), counted(profile_.cpus, "CPU"), state);
  }
  const std::string course =
      profile_.processes > 1 ? fmt::format("and {} more, over", exact_count(profile_.processes - 1))
                             : ending_text(profile_.ending) + " after";
  return fmt::format("{} (pid {}){} {} {:.2f} s, {}, {}{}", profile_.program, profile_.pid,
                     profile_.processes > 1 ? "" : ",", course, seconds,
                     counted(profile_.thread_count, "thread"), counted(profile_.cpus, "CPU"),
                     state);
}

std::vector<std::string> Wording::scope_notes() const {
  std::vector<std::string> notes = profile_.narrowed_to;
  for (const std::string& name : profile_.unmatched_as_lock) {
    notes.push_back(fmt::format("--as-lock={} matches nothing that a thread slept on.", name));
  }
  notes.insert(notes.end(), profile_.unwatched_processes.begin(),
               profile_.unwatched_processes.end());
  if (profile_.left_out > Nanoseconds{}) {
    const bool is_paused_now = profile_.is_paused && profile_.ending.kind == Ending::Kind::running;
    notes.insert(
        notes.begin(),
        profile_.runtime == Nanoseconds{}
            ? "Nothing was recorded: recording was paused, or had yet to start, all of that time."
            : fmt::format("The figures are for a window of {}, which is \"the run\" below.{}",
                          duration_text(profile_.runtime),
                          is_paused_now ? " Recording is paused." : ""));
  }
  return notes;
}

std::string Wording::title_of(const Row& row) const {
  const std::string title = titles_.of(row);
  return row.instances > 1 ? fmt::format("{} (x{})", title, exact_count(row.instances)) : title;
}

std::vector<std::string> Wording::figures(const Lock& lock) {
  std::vector<std::string> lines;
  if (lock.wait() > Nanoseconds{} && !lock.is_sampled()) {
    // A lock that was narrowed has no histogram.
    const std::string usual =
        lock.waits.bins().empty()
            ? "mean " + duration_text(mean_of(lock.wait(), lock.wait_count()))
            : fmt::format("median {}, p99 {}", duration_text(lock.waits.quantile(0.5)),
                          duration_text(lock.waits.quantile(0.99)));
    const std::string holds = fmt::format(
        "     hold  median {}, p99 {}, max {}", duration_text(lock.timed(lock.holds.quantile(0.5))),
        duration_text(lock.timed(lock.holds.quantile(0.99))), duration_text(lock.hold_max()));
    lines.push_back(fmt::format("wait  {}, max {}{}", usual, duration_text(lock.wait_max()),
                                !lock.hold().is_known() ? "" : holds));
  }
  if (lock.shared.acquired > 0 || lock.shared.wait > Nanoseconds{} ||
      (lock.kind == Kind::rwlock && lock.is_sampled())) {
    for (const auto& [who, usage, held] :
         {std::tuple{"writers", lock.exclusive, lock.exclusive_hold},
          {"readers", lock.shared, lock.shared_hold}}) {
      if (lock.is_sampled()) {
        lines.push_back(
            fmt::format("{}  waited {}", who, duration_text(Time(usage.wait, lock.waiting))));
        continue;
      }
      lines.push_back(fmt::format("{}  {} locked, {} contended, waited {}, held {}", who,
                                  short_count(usage.acquired), short_count(usage.contended),
                                  duration_text(usage.wait),
                                  duration_text(lock.timed(held.total))));
    }
  }
  if (lock.call_cpu() > lock.wait() / 10)
    lines.push_back(
        fmt::format("calls {} of CPU time, without a wait", duration_text(lock.call_cpu())));
  if (lock.failed_tries + lock.timeouts > 0 && lock.implementation.empty()) {
    lines.push_back(fmt::format("{} failed tries, {}", exact_count(lock.failed_tries),
                                counted(lock.timeouts, "timeout")));
  }
  return lines;
}

std::vector<std::string> Wording::notes_on(const Lock* lock, const Place& place) const {
  std::vector<std::string> notes;
  if (place.through) notes.push_back("by way of " + label_of(profile_[*place.through]));
  if (lock == nullptr || place.mean_hold == Nanoseconds{} || place.frames.empty()) return notes;
  const Frame& taker = profile_[place.frames[0]];
  notes.push_back("mean hold " + duration_text(lock->timed(place.mean_hold)));
  if (place.released && profile_[*place.released].function == taker.function &&
      profile_[*place.released].line > taker.line)
    notes.back() += ", released at " + place_of(profile_[*place.released]);
  return notes;
}

std::string Wording::why_no_holder(const Event& wait) const {
  const Lock& lock = profile_[wait.lock];
  const Timeline timeline = profile_.timeline.value_or(Timeline{});
  if (!lock.hold().is_known()) return "nothing shows the holds of this kind of lock";
  if (!profile_.narrowed_to.empty()) return "the filters may have left its hold out";
  if (timeline.lost > 0 || (timeline.overwritten > 0 && wait.start < timeline.complete_from))
    return "its hold may have been overwritten or lost";
  if (lock.process_shared) return "it may have been another process";
  return "no hold behind it was long enough to be kept. The lock may have been free, or changing "
         "hands, while this thread waited for a CPU";
}

}  // namespace mutrace
