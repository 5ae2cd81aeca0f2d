#include "report/profile/counters.hpp"

#include <algorithm>

namespace mutrace {
namespace {

using layout::Measure;
using Key = layout::Sum::Key;

Ticks mean_of(const Counters::Sum& sum) {
  return sum.total / std::max<std::int64_t>(static_cast<std::int64_t>(sum.count), 1);
}

/// Finds a wait or hold of at least `early` that `key` describes but for its bucket, and takes that
/// much off it. If another in the same sum was longer, only the histogram is the worse for it.
bool shorten(Counters::Sums& sums, Key key, Ticks early) {
  for (int bucket = bucket_of({INT64_MAX}); bucket >= bucket_of(early); --bucket) {
    key.bucket = static_cast<std::uint16_t>(bucket);
    const auto found = sums.find(key);
    if (found == sums.end() || found->second.count == 0) continue;
    Counters::Sum& sum = found->second;
    const Ticks length = mean_of(sum);
    sum = {sum.count - 1, sum.total - length, sum.count > 1 ? length : Ticks{}};
    const Ticks rest = elapsed(early, length);
    key.bucket = bucket_of(rest);
    sums[key].add({1, rest, rest});
    return true;
  }
  return false;
}

/// The early part of a wait was charged, at its end, to the hold that it waited for.
void reduce_blame(Counters::Sums& sums, layout::Ref<layout::Group> group, Ticks early) {
  const auto first = sums.lower_bound({.group = group, .measure = Measure::blame});
  const auto last = sums.lower_bound({.group = group, .measure = Measure::member_waits});
  const auto most = std::max_element(
      first, last, [](const auto& a, const auto& b) { return a.second.total < b.second.total; });
  if (most != last) most->second.total = elapsed(early, most->second.total);
}

}  // namespace

Counters::Sums sums_between(const Counters& earlier, const Counters& later) {
  Counters::Sums sums;
  for (auto [key, sum] : later.sums) {
    // A lock that was made before the window is one of its locks all the same.
    const bool is_census = key.measure == Measure::births || key.measure == Measure::deaths;
    if (const auto before = earlier.sums.find(key); before != earlier.sums.end() && !is_census) {
      if (sum.count <= before->second.count) continue;
      sum.count -= before->second.count;
      sum.total = sum.total - before->second.total;
      if (sum.longest <= before->second.longest) sum.longest = std::min(sum.longest, mean_of(sum));
    }
    sums.emplace_hint(sums.end(), key, sum);
  }
  for (auto [which, key] : earlier.open) {
    if (later.open.contains(which)) continue;
    const Ticks early = elapsed(which.second, earlier.at);
    const bool was_found = shorten(sums, key, early);
    if (key.measure != Measure::waits) continue;
    key.measure = Measure::timeouts;
    if (was_found || shorten(sums, key, early)) reduce_blame(sums, key.group, early);
  }
  std::erase_if(sums, [](const auto& entry) { return entry.second.count == 0; });
  return sums;
}

}  // namespace mutrace
