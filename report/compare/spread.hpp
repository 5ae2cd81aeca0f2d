#pragma once

// One figure over several runs, and whether it differs between two sides by more than noise.

#include <vector>

namespace mutrace {

/// All zero for no runs.
struct Spread {
  explicit Spread(const std::vector<double>& runs);

  double mean = 0;
  double least = 0;
  double most = 0;
};

enum class Trend { flat, up, down };

/// A value for each run of each side. None is negative.
struct Sides {
  std::vector<double> before;
  std::vector<double> after;

  [[nodiscard]] const std::vector<double>& side(bool is_after) const {
    return is_after ? after : before;
  }
  [[nodiscard]] double mean(bool is_after) const { return Spread(side(is_after)).mean; }
  [[nodiscard]] double mean_before() const { return Spread(before).mean; }
  [[nodiscard]] double mean_after() const { return Spread(after).mean; }
  [[nodiscard]] double growth() const { return mean_after() - mean_before(); }
  [[nodiscard]] double larger_mean() const;

  /// The sides' ranges do not overlap, and Student's test at 95% tells their means apart, as they
  /// are or as logarithms. With one run on each side noise is not known, and any difference counts.
  [[nodiscard]] bool exceeds_noise() const;

  /// Flat unless the change exceeds the noise, `least`, and a tenth of the larger mean.
  [[nodiscard]] Trend trend(double least = 0) const;
};

}  // namespace mutrace
