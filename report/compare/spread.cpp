#include "report/compare/spread.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace mutrace {
namespace {

double sum_of_squares(const std::vector<double>& runs) {
  const double mean = Spread(runs).mean;
  double sum = 0;
  for (const double run : runs) sum += (run - mean) * (run - mean);
  return sum;
}

bool means_differ(const Sides& figure) {
  const auto first = static_cast<double>(figure.before.size());
  const auto second = static_cast<double>(figure.after.size());
  const double freedom = first + second - 2;
  const double variance = (sum_of_squares(figure.before) + sum_of_squares(figure.after)) / freedom;
  return std::abs(figure.growth()) > quantile(boost::math::students_t(freedom), 0.975) *
                                         std::sqrt(variance * (1 / first + 1 / second));
}

}  // namespace

Spread::Spread(const std::vector<double>& runs) {
  if (runs.empty()) return;
  mean = std::accumulate(runs.begin(), runs.end(), 0.0) / static_cast<double>(runs.size());
  least = std::ranges::min(runs);
  most = std::ranges::max(runs);
}

double Sides::larger_mean() const { return std::max(mean_before(), mean_after()); }

bool Sides::exceeds_noise() const {
  const Spread first(before);
  const Spread second(after);
  if (before.empty() || after.empty() || (first.most >= second.least && second.most >= first.least))
    return false;
  if (before.size() + after.size() == 2 || means_differ(*this)) return true;
  // Noise grows with the waiting, so a side with little of it is far steadier than the other.
  Sides logarithms = *this;
  const double near_zero = larger_mean() / 1000;
  for (std::vector<double>* const side : {&logarithms.before, &logarithms.after}) {
    for (double& run : *side) run = std::log(run + near_zero);
  }
  return means_differ(logarithms);
}

Trend Sides::trend(double least) const {
  if (std::abs(growth()) < std::max(least, 0.1 * larger_mean()) || !exceeds_noise())
    return Trend::flat;
  return growth() > 0 ? Trend::up : Trend::down;
}

}  // namespace mutrace
