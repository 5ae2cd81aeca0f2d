#pragma once

#include <map>
#include <set>
#include <string>

#include "report/analysis/findings.hpp"
#include "report/analysis/wrappers.hpp"
#include "report/render/formats.hpp"
#include "report/render/page.hpp"

namespace mutrace {

/// The default report. text.cpp has its outline and tables, text_locks.cpp the part on each lock,
/// and text_trouble.cpp what was stuck or misused.
class TextReport {
 public:
  TextReport(const Profile& profile, const RenderOptions& options);
  std::string render() &&;

 private:
  void add_first_line();
  void add_summary();
  void add_lock_table(const Selection& selection);
  void add_rows_left_out(const Selection& selection);
  void add_threads();
  void add_conditions();
  void add_semaphores_and_barriers();
  void add_missing_symbols();

  void add_lock(LockId id, std::size_t rank);
  void add_lock_figures(const Lock& lock);
  void add_places(std::string_view title, const Lock& lock, const std::vector<Place>& places,
                  bool briefly);
  void add_frames(std::string_view lead, const Stack& frames, std::size_t most);
  [[nodiscard]] std::string describe(const Lock& lock, const LongHolds& finding) const;
  [[nodiscard]] static std::string describe(const Lock& lock, const ManyShortHolds& finding);
  [[nodiscard]] std::string describe(const Lock& lock, const Descheduled& finding) const;
  [[nodiscard]] static std::string describe(const Lock& lock, const HotShard& finding);
  [[nodiscard]] static std::string describe(const Lock& lock, const StarvedWriters& finding);
  [[nodiscard]] std::string describe(const Lock& lock, const SpinningTries& finding) const;
  [[nodiscard]] std::string describe(const Lock& lock, const Chain& finding) const;

  void add_deadlocks();
  void add_unfinished();
  void add_pending(std::string_view verb, const Pending& pending, std::size_t frames);
  void add_misuse();
  void add_real_time_risks();

  /// With its number of instances, and its file where another lock has the same name.
  [[nodiscard]] std::string title_of(const Lock& lock) const;
  [[nodiscard]] std::string line_of(StackId stack) const;

  const Profile& profile_;
  const settings::Values& settings_;
  Wrappers wrappers_;
  Page page_;
  std::map<std::string_view, int> name_counts_;
  /// The modules of frames that were shown without a line.
  std::set<std::string> modules_without_lines_;
};

}  // namespace mutrace
