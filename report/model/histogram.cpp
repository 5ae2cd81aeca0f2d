#include "report/model/histogram.hpp"

#include <algorithm>
#include <cmath>

namespace mutrace {

void Histogram::add(const Bin& more) {
  if (more.count == 0) return;
  const auto mean = static_cast<double>(mean_of(more.total, more.count).count());
  // Finer than the recorder's bins, which stay apart where their edges are known.
  const int index = more.to > Nanoseconds{}
                        ? static_cast<int>(8 * std::log2((more.from / 2 + more.to / 2).count() + 1))
                        : 2 * static_cast<int>(4 * std::log2(mean + 1));
  const auto [known, is_new] = bins_.try_emplace(index, more);
  if (is_new) return;
  Bin& bin = known->second;
  const bool has_edges = bin.to > Nanoseconds{} && more.to > Nanoseconds{};
  bin = {bin.count + more.count, bin.total + more.total, std::min(bin.from, more.from),
         has_edges ? std::max(bin.to, more.to) : Nanoseconds{}};
}

void Histogram::operator+=(const Histogram& other) {
  for (const auto& [index, bin] : other.bins_) add(bin);
}

Nanoseconds Histogram::quantile(double fraction) const {
  double count = 0;
  for (const auto& [index, bin] : bins_) count += static_cast<double>(bin.count);
  double seen = 0;
  for (const auto& [index, bin] : bins_) {
    seen += static_cast<double>(bin.count);
    if (seen >= fraction * count) return mean_of(bin.total, bin.count);
  }
  return {};
}

}  // namespace mutrace
