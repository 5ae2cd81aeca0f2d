// The layout of mutrace 0.2, for the scripts that parse it.

#include <fmt/format.h>

#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

double milliseconds(Nanoseconds length) { return static_cast<double>(length.count()) / 1e6; }

double mean_milliseconds(Nanoseconds total, std::uint64_t count) {
  return count == 0 ? 0 : milliseconds(total) / static_cast<double>(count);
}

std::string flags_of(const Report& profile, const Lock& lock) {
  const bool is_mutex = lock.kind == Kind::mutex;
  const bool is_rwlock = lock.kind == Kind::rwlock;
  const auto variety = static_cast<std::size_t>(lock.variety);
  const bool destroyed = lock.destroyed > 0 && lock.destroyed >= lock.instances;
  return {is_rwlock ? 'W' : 'M',
          !lock.misuse.empty() ? '!'
          : destroyed          ? 'x'
                               : '-',
          !profile.tracked_real_time ? '.'
          : lock.real_time_use       ? 'R'
                                     : '-',
          is_mutex ? std::string_view("-rea---").at(variety) : '.',
          is_mutex ? std::string_view("-ip").at(static_cast<std::size_t>(lock.protocol)) : '.',
          is_rwlock ? std::string_view("----rwW").at(variety) : '.'};
}

std::string origin_of(const Report& profile, std::string_view noun, const Row& lock) {
  // The doubled 0x is the original's.
  std::string text =
      fmt::format("\n{} #{} (0x{:#x}) first referenced by:\n", noun, lock.id, lock.address);
  for (const FrameId id : profile[lock.origin]) {
    const Frame& frame = profile[id];
    const std::string line = frame.line != 0 ? fmt::format(" {}:{}", frame.file, frame.line) : "";
    text += "\t" +
            printable(fmt::format("{}({}+{:#x}) [{:#x}]{}", frame.module, frame.function,
                                  frame.function.empty() ? frame.offset : frame.symbol_offset,
                                  frame.address, line)) +
            "\n";
  }
  return text;
}

template <typename T>
std::string notes_on(const TableRows<T>& selection) {
  std::string text;
  for (const T* const row : selection.shown) {
    if constexpr (std::is_same_v<T, LockRow>) {
      if (row->holding == Certainty::estimated)
        text += fmt::format(
            "mutrace: Note: the times of #{} are estimated from a sample of its holds.\n", row->id);
    }
    if (row->counting == Certainty::unknown) {
      text += fmt::format("mutrace: Note: #{} is {}, waited for {}; its zeros stand for unknown.\n",
                          row->id, printable(kind_text(*row)), duration_text(row->wait()));
    }
    if (row->instances > 1)
      text += fmt::format("mutrace: Note: #{} sums {} objects of one origin.\n", row->id,
                          row->instances);
  }
  return text.empty() ? text : "\n" + text;
}

constexpr std::string_view kLegend = R"(
mutrace: The three times are hold times. The flags, from the left, with . for "does not apply":
         object    M mutex, W rwlock
         state     x destroyed, ! used inconsistently
         use       R by a real-time thread (needs --track-rt)
         type      r recursive, e error-checking, a adaptive
         protocol  i inherit, p protect
         rwlock    r prefers readers, w writers, W writers and non-recursive
)";

std::string lock_table(const Report& profile, const TableRows<LockRow>& selection) {
  if (selection.shown.empty())
    return "\nmutrace: No mutex contended according to filtering parameters.\n";
  std::string text;
  for (const Row* const row : selection.shown) text += origin_of(profile, "Mutex", *row);
  text += fmt::format("\nmutrace: Showing {} most contended mutexes:\n\n", selection.shown.size());
  text += " Mutex #   Locked  Changed    Cont. tot.Time[ms] avg.Time[ms] max.Time[ms]  Flags\n";
  for (const Lock* const row : selection.shown) {
    const Lock& lock = *row;
    text += fmt::format("{:8} {:8} {:8} {:8} {:12.3f} {:12.3f} {:12.3f} {}\n", lock.id,
                        lock.acquired().value, lock.owner_changes, lock.contended().value,
                        milliseconds(lock.hold()), mean_milliseconds(lock.hold(), lock.acquired()),
                        milliseconds(lock.hold_max()), flags_of(profile, lock));
  }
  return text.append(kLegend) + notes_on(selection);
}

std::string condition_table(const Report& profile, const TableRows<SleepRow>& selection) {
  if (selection.shown.empty()) return "";
  std::string text;
  for (const Row* const row : selection.shown) text += origin_of(profile, "Condvar", *row);
  text += fmt::format("\nmutrace: Showing {} condition variables:\n\n", selection.shown.size());
  text +=
      "  Cond #    Waits  Signals   Bcasts    Cont.  Unheard tot.Time[ms] avg.Time[ms] "
      "max.Time[ms] cont.Time[ms]\n";
  for (const Sleep* const row : selection.shown) {
    const Sleep& condition = *row;
    text += fmt::format("{:8} {:8} {:8} {:8} {:8} {:8} {:12.3f} {:12.3f} {:12.3f} {:13.3f}\n",
                        condition.id, condition.acquired().value, condition.signals,
                        condition.broadcasts, condition.crowded_waits, condition.unheard,
                        milliseconds(condition.wait()),
                        mean_milliseconds(condition.wait(), condition.acquired()),
                        milliseconds(condition.wait_max()), milliseconds(condition.crowded));
  }
  return text + notes_on(selection);
}

}  // namespace

std::string render_classic(const Report& profile, const RenderOptions& options) {
  const Table table{options.settings, Defaults::classic};
  std::uint64_t used = 0;
  for (const Lock& lock : profile.locks) used += lock.instances;
  std::string text = fmt::format(
      "mutrace: Showing statistics for process {} (pid {}).\nmutrace: {} mutexes used.\n",
      printable(profile.program), profile.pid, used);
  text += lock_table(profile, table.locks(profile.locks));
  text += condition_table(profile, table.conditions(profile.sleeps));
  text += fmt::format("\nmutrace: Total runtime is {:.3f} ms.\n", milliseconds(profile.runtime));
  text += fmt::format("\nmutrace: Results for SMP with {} processors.\n", profile.cpus);
  for (const std::string& note : loss_notes(profile.losses))
    text += "\nmutrace: WARNING: " + note + "\n";
  for (const std::string& note : Wording(profile).doubts())
    text += "\nmutrace: Note: " + printable(note) + "\n";
  return text;
}

}  // namespace mutrace
