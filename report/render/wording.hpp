#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "report/analysis/findings.hpp"
#include "report/analysis/wrappers.hpp"
#include "report/profile/profile.hpp"

namespace mutrace {

/// What every report for people says in the same words. The program's text in it is not escaped.
class Wording {
 public:
  explicit Wording(const Profile& profile);

  /// `shop (pid 4711), exited after 12.40 s, 9 threads, 8 CPUs`.
  [[nodiscard]] std::string headline() const;

  /// In what ways the figures are not those of one whole run.
  [[nodiscard]] std::vector<std::string> scope_notes() const;

  /// The totals, a line each.
  [[nodiscard]] std::vector<std::string> summary() const;

  /// With its number of instances, and its file where another lock has the same name.
  [[nodiscard]] std::string title_of(const Lock& lock) const;
  [[nodiscard]] std::string line_of(StackId stack) const;

  [[nodiscard]] std::string sentence(const Lock& lock, const Finding& finding) const;

  [[nodiscard]] const Wrappers& wrappers() const { return wrappers_; }

 private:
  [[nodiscard]] std::string describe(const Lock& lock, const LongHolds& finding) const;
  [[nodiscard]] static std::string describe(const Lock& lock, const ManyShortHolds& finding);
  [[nodiscard]] std::string describe(const Lock& lock, const Descheduled& finding) const;
  [[nodiscard]] static std::string describe(const Lock& lock, const HotShard& finding);
  [[nodiscard]] static std::string describe(const Lock& lock, const StarvedWriters& finding);
  [[nodiscard]] std::string describe(const Lock& lock, const SpinningTries& finding) const;
  [[nodiscard]] std::string describe(const Lock& lock, const Chain& finding) const;

  const Profile& profile_;
  Wrappers wrappers_;
  std::map<std::string_view, int> name_counts_;
};

}  // namespace mutrace
