#pragma once

#include <string>

#include "report/compare/comparison.hpp"
#include "report/wording/page.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {

std::string render_text(const Report& profile, const RenderOptions& options);
std::string render_classic(const Report& profile, const RenderOptions& options);
std::string render_diff_text(const Comparison& comparison, const RenderOptions& options);

/// The default report. text.cpp has its outline and tables, locks.cpp the part on each lock,
/// short.cpp what of that is shown by default, sleep.cpp what is no known lock, trouble.cpp what
/// was stuck or misused, and interval.cpp the short form for `top`.
class TextReport {
 public:
  TextReport(const Report& profile, const RenderOptions& options);
  std::string render() &&;

  /// Parts of it, for the live view and the HTML report.
  std::string render_lock(const LockRow& lock, std::size_t width) &&;
  std::string render_trouble() &&;

  /// A few lines of summary, and a table with titles and a line for each of `rows`.
  struct Interval {
    std::string head;
    std::string table;
    std::vector<const LockRow*> rows;
  };
  Interval render_interval(std::size_t width) &&;

 private:
  using Style = Page::Style;
  enum class Detail { top_line, callers, with_source };
  /// How much a part on a lock shows.
  struct Extent {
    std::size_t places;
    std::size_t first_frames;
    std::size_t other_frames;
    std::size_t parts_inside;
    double least_share;
  };
  static constexpr Extent kWhole{4, 4, 2, 7, 0.025};
  static constexpr Extent kShort{3, 4, 2, 4, 0.05};
  static constexpr Extent kShortest{1, 2, 1, 2, 0.1};

  struct Details;

  void add_short_report();
  void add_whole_report();
  void add_troubles();
  void add_symbol_notes(const std::vector<const LockRow*>& rows, std::span<const Queue> queues);

  void add_first_line();
  void add_summary();
  void add_lock_table(const TableRows<LockRow>& selection);
  void add_rows_left_out(const auto& rows, std::string_view why = "MUTRACE_MAX=0 shows all") {
    Time wait;
    for (const Row* const row : rows) wait += row->wait();
    if (!rows.empty()) add_rows_left_out(rows.size(), wait, why);
  }
  void add_rows_left_out(std::size_t count, Time wait, std::string_view why);
  void add_threads();

  void add_sleep_parts();
  void add_sleep_part(const SleepPart& part);
  void add_sleep();
  [[nodiscard]] std::string title_of_sleeper(const SleepRow& sleep) const;

  void add_lock(const LockRow& lock, std::size_t rank, bool in_full = false);
  void add_lock_figures(const Lock& lock);
  void add_members(const Lock& lock);
  void add_origin(const LockRow& lock);
  void add_holding_threads(std::string_view title, const Row& lock, std::size_t most);
  [[nodiscard]] bool repeats_inside(const Lock& lock, const std::vector<Place>& holders) const;
  void add_places(std::string_view title, const Lock* lock, const std::vector<Place>& places,
                  Detail detail);
  void add_inside(const Lock& lock);
  void add_frame(const std::string& lead, FrameId id, std::size_t place_column,
                 std::string_view remark = "");
  void add_frames(std::string_view lead, const Stack& frames, std::size_t most,
                  const std::map<std::size_t, double>& shares = {});

  void add_hang();
  void add_deadlock(const Deadlock& deadlock);
  void add_abandoned(const Pending& hold);
  void add_join(const Join& join);
  void add_orders();
  void add_possible_orders();
  void add_order(const LockOrder& order);
  [[nodiscard]] std::string lock_text(const Pending& pending) const;
  void add_unfinished();
  void add_pending(std::string_view verb, const Pending& pending, std::size_t frames);
  void add_misuse_and_risks();

  const Report& profile_;
  const settings::Values& settings_;
  Table table_{settings_, Defaults::ours};
  bool is_short_ = false;
  Extent extent_ = kWhole;
  Wording wording_;
  Page page_;
  std::set<std::string> said_;
  std::set<Stack> told_stacks_;
};

}  // namespace mutrace
