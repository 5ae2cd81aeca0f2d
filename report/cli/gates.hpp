#pragma once

// --threshold, --fail-on and --fail-if-worse. A build passes only on a profile that is whole, is of
// the latest run, and is not just one of that run's.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/cli/options.hpp"
#include "report/judge/report.hpp"

namespace mutrace {

class Gate {
 public:
  /// Throws UsageError.
  explicit Gate(const Options& options);

  /// Reads a saved profile, and notes what speaks against judging by it.
  Report read(const std::string& path);
  /// The same for the profile that is judged, which may be a sum of those, or come from a process.
  void admit(const Report& profile, const std::string& source);

  /// Whether `load` is above the threshold, which it then says. `length` is that of the run.
  [[nodiscard]] bool is_passed_by(double load, Nanoseconds length, std::string_view subject) const;

  /// Whether it has a verdict or a finding that is to fail, which it then says.
  [[nodiscard]] bool fails_on(const Report& profile, std::string_view subject) const;

  /// The profiles that other processes of the same runs have saved, and that were not named.
  struct Neighbour {
    std::string path;
    Nanoseconds wait;
    Nanoseconds runtime;
    /// It has more waiting than the profile that was named.
    bool outweighs;
  };
  [[nodiscard]] const std::vector<Neighbour>& neighbours() const { return neighbours_; }
  /// One of those has a verdict or a finding that is to fail.
  [[nodiscard]] bool has_failing_neighbour() const { return has_failing_neighbour_; }

  void doubt(std::string reason) { doubts_.push_back(std::move(reason)); }

  /// For a gate that has found nothing wrong. Throws if it cannot know that.
  void require_certainty() const;

 private:
  void doubt_if_partial(const Report& profile, const std::string& source);
  void look_around(const std::string& path, const Report& profile);

  const Options& options_;
  std::string threshold_;
  std::optional<Nanoseconds> time_;
  std::optional<double> load_;
  std::set<std::string, std::less<>> failing_;
  bool is_asked_for_;
  std::vector<Neighbour> neighbours_;
  bool has_failing_neighbour_ = false;
  std::vector<std::string> doubts_;
};

}  // namespace mutrace
