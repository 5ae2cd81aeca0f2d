#pragma once

// What every report for people says in the same words. The program's text in it is not escaped.

#include <set>
#include <string>
#include <vector>

#include "report/base/printable.hpp"
#include "report/judge/inside.hpp"
#include "report/judge/report.hpp"
#include "report/model/table_rows.hpp"
#include "report/rows/lock_names.hpp"
#include "report/wording/quantities.hpp"

namespace mutrace {

struct RenderOptions {
  const settings::Values& settings;
  bool colour = false;
};

/// `exited`, `killed by SIGTERM`.
std::string ending_text(Ending ending);

/// `recursive mutex`, `condition variable`.
std::string kind_text(const Row& row);
std::string kind_text(const Lock& lock);

/// Of a lock that shows only in its sleep, we know where a hold ends and not where it began.
std::string holders_title(const Report& profile, const Lock& lock);

/// Whether its holders are known by thread or process, and not by where they took it.
bool shows_holding_threads(const Report& profile, const Lock& lock);

/// All that a Finding can be of.
std::vector<std::string_view> kinds_of_finding();

/// Who made others wait the most, and for how long. The threads of a pool have one name, and are
/// one entry.
std::vector<std::pair<Nanoseconds, std::string>> holding_threads_of(const Row& lock,
                                                                    std::size_t most);

/// A frame's short name, or failing that its module and offset.
std::string function_text(const Frame& frame);

/// `blocked in poll`, `running in memcpy`.
std::string activity_text(const InsidePart& part);
inline std::string activity_text(const Inside& inside) {
  return activity_text(InsidePart{
      .activity = inside.activity, .detail = inside.detail, .in_or_after = inside.in_or_after});
}

/// Its five parts, in whole percent.
std::string thread_time_text(const ThreadTime& time);

/// What a timeline leaves out.
std::string timeline_note(const Timeline& timeline);

/// ` (timed out)` and the like, or nothing.
std::string event_remark(const Event& event);

/// What keeps the figures from being whole, a sentence each.
std::vector<std::string> loss_notes(const Losses& losses);

/// What a report says of sleep that is in no lock's figures.
struct SleepPart {
  std::string title;
  const Sleep* row = nullptr;
  /// Empty for the other side of sleep that may well be idle, which no other report can show.
  const Queue* queue = nullptr;
  Nanoseconds wait{};
  std::vector<std::pair<std::string, std::vector<Place>>> lists = {};
};

/// The same for what takes the whole profile to say.
class Wording {
 public:
  explicit Wording(const Report& profile)
      : profile_(profile), titles_(profile, profile.locks, profile.sleeps) {}

  /// `shop (pid 4711), exited after 12.40 s, 9 threads, 8 CPUs`.
  [[nodiscard]] std::string headline() const;

  /// In what ways the figures are not those of one whole run.
  [[nodiscard]] std::vector<std::string> scope_notes() const;

  /// What may have been waiting for a lock, and is in no lock's figures.
  [[nodiscard]] std::vector<std::string> doubts() const;

  /// Empty unless the CPUs were busy anyway while threads waited.
  [[nodiscard]] std::string busy_cpus_note() const;

  /// The verdict, the totals and the doubts, a paragraph each.
  [[nodiscard]] std::vector<std::string> summary() const;

  /// With its number of instances, and its file where another lock has the same name.
  [[nodiscard]] std::string title_of(const Row& row) const;

  /// The activity and the place.
  [[nodiscard]] std::string title_of(const InsidePart& part) const;
  /// How much of the run it was held, and what follows. Empty if that is not known.
  [[nodiscard]] std::string fullness(const Lock& lock) const;
  /// The waits and holds, readers and writers, and failures, a line each.
  [[nodiscard]] static std::vector<std::string> figures(const Lock& lock);
  /// What stands between the place and its lock call, and for a holder of `lock` how long it holds.
  [[nodiscard]] std::vector<std::string> notes_on(const Lock* lock, const Place& place) const;
  /// Of a wait that is behind no hold of the timeline.
  [[nodiscard]] std::string why_no_holder(const Event& wait) const;
  /// Why the profile does not say what its holders were doing, or where they ran. Empty if it does.
  /// A short report has only the parts that are `shown`, and says only what those need.
  [[nodiscard]] std::string inside_note(const Lock& lock,
                                        const std::vector<InsidePart>* shown = nullptr) const;

  /// What keeps the code of these rows, and of the queues, from being named, and what would help.
  /// A paragraph each; one that begins with spaces is a command or an item, and must not be
  /// wrapped. There are none of those if it `is_short`.
  [[nodiscard]] std::vector<std::string> symbol_notes(const std::vector<const LockRow*>& rows,
                                                      std::span<const Queue> queues,
                                                      bool is_short) const;

  [[nodiscard]] std::string sentence(const Finding& finding, bool only_facts = false) const;
  /// The lock's findings, less what the report has `said` before. Adds to that.
  [[nodiscard]] std::vector<std::string> sentences_on(LockId id, std::set<std::string>& said) const;
  /// Those that are shown with the lock, and not among the run's troubles.
  [[nodiscard]] std::vector<Finding> findings_on(LockId id) const;

  /// The queues, and then what only another process ends.
  [[nodiscard]] std::vector<SleepPart> sleep_parts() const;
  /// Less what the report has `said` before.
  [[nodiscard]] std::string advice_on(const Queue& queue, std::set<std::string>& said) const;

 private:
  const Report& profile_;
  Titles titles_;
};

}  // namespace mutrace
