#pragma once

#include <string>

#include "report/analysis/places.hpp"
#include "report/render/formats.hpp"
#include "report/render/page.hpp"
#include "report/render/wording.hpp"

namespace mutrace {

/// The default report. text.cpp has its outline and tables, text_locks.cpp the part on each lock,
/// text_sleep.cpp what is no known lock, text_trouble.cpp what was stuck or misused, and
/// text_interval.cpp the short form for `top`.
class TextReport {
 public:
  TextReport(const Profile& profile, const RenderOptions& options);
  std::string render() &&;

  /// Parts of it, for the live view and the HTML report.
  std::string render_lock(LockId id, std::size_t width) &&;
  std::string render_queues() &&;
  std::string render_trouble() &&;

  /// A few lines of summary, and a table with titles and a line for each of `rows`.
  struct Interval {
    std::string head;
    std::string table;
    std::vector<LockId> rows;
  };
  Interval render_interval(std::size_t width) &&;

 private:
  using Style = Page::Style;
  enum class Detail { top_line, callers, with_source };

  void add_first_line();
  void add_summary();
  void add_lock_table(const TableRows& selection);
  void add_rows_left_out(const TableRows& selection);
  void add_threads();
  void add_symbol_notes(const std::vector<LockId>& rows);

  void add_queues();
  void add_sleep();
  [[nodiscard]] std::string title_of_sleeper(LockId id) const;

  void add_lock(LockId id, std::size_t rank, bool in_full = false);
  void add_lock_figures(const Lock& lock);
  void add_members(const Lock& lock);
  void add_origin(const Lock& lock);
  void add_holding_threads(const Lock& lock, std::size_t most);
  [[nodiscard]] bool repeats_inside(const Lock& lock, const std::vector<Place>& holders) const;
  void add_places(std::string_view title, const Lock& lock, const std::vector<Place>& places,
                  Detail detail);
  void add_inside(const Lock& lock);
  void add_frame(const std::string& lead, FrameId id, std::size_t place_column,
                 std::string_view remark = "");
  void add_frames(std::string_view lead, const Stack& frames, std::size_t most);

  void add_deadlocks();
  void add_abandoned();
  void add_unfinished();
  void add_pending(std::string_view verb, const Pending& pending, std::size_t frames);
  void add_misuse_and_risks();

  const Profile& profile_;
  const settings::Values& settings_;
  Wording wording_;
  Page page_;
  std::set<std::string> said_;
};

}  // namespace mutrace
