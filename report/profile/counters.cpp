#include "report/profile/counters.hpp"

#include <algorithm>
#include <optional>
#include <vector>

namespace mutrace {
namespace {

using layout::Measure;
using Key = layout::Sum::Key;
using GroupRef = layout::Ref<layout::Group>;
using StackRef = layout::Ref<layout::Stack>;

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

/// The sums of one group and measure.
template <typename Sums>
auto sums_of(Sums& sums, GroupRef group, Measure measure) {
  const auto next = static_cast<Measure>(static_cast<int>(measure) + 1);
  return std::pair(sums.lower_bound({.group = group, .measure = measure}),
                   sums.lower_bound({.group = group, .measure = next}));
}

Ticks total_of(const Counters::Sums& sums, GroupRef group, Measure measure) {
  Ticks total{};
  for (auto [sum, end] = sums_of(sums, group, measure); sum != end; ++sum)
    total = total + sum->second.total;
  return total;
}

/// The waiting that no hold has been charged with yet, by where that hold began.
std::map<GroupRef, std::map<StackRef, Ticks>> uncharged_in(const Counters& counters) {
  std::map<std::uint64_t, StackRef> holders;
  for (const auto& [which, open] : counters.open) {
    if (open.key.measure == Measure::holds) holders.emplace(std::get<1>(which), open.acquired_at);
  }
  std::map<GroupRef, std::map<StackRef, Ticks>> uncharged;
  for (const auto& [which, open] : counters.open) {
    if (open.key.measure != Measure::waits) continue;
    Ticks& behind = uncharged[open.key.group]
                             [holders.emplace(std::get<1>(which), open.acquired_at).first->second];
    behind = behind + elapsed(std::get<2>(which), counters.at);
  }
  // Earlier holds have taken their part of the waits that are open.
  for (auto& [group, by_holder] : uncharged) {
    Ticks open{};
    for (const auto& [holder, waiting] : by_holder) open = open + waiting;
    const Ticks ended = total_of(counters.sums, group, Measure::waits) +
                        total_of(counters.sums, group, Measure::timeouts);
    const Ticks owed =
        std::min(open, elapsed(total_of(counters.sums, group, Measure::blame), ended + open));
    const double share =
        static_cast<double>(owed.count) / std::max(1.0, static_cast<double>(open.count));
    for (auto& [holder, waiting] : by_holder)
      waiting = {static_cast<std::int64_t>(static_cast<double>(waiting.count) * share)};
  }
  return uncharged;
}

/// Takes `amount` off the sums of the holds begun at `holder`, or with none, off the largest sum.
/// Returns what could not be taken.
Ticks take_off(Counters::Sums& sums, GroupRef group, Measure measure,
               std::optional<StackRef> holder, Ticks amount) {
  std::vector<Counters::Sum*> candidates;
  for (auto [sum, end] = sums_of(sums, group, measure); sum != end; ++sum) {
    if (!holder || sum->first.subject == holder->granules) candidates.push_back(&sum->second);
  }
  std::ranges::sort(candidates, std::greater{}, &Counters::Sum::total);
  for (Counters::Sum* const sum : candidates) {
    const Ticks part = std::clamp(sum->total, Ticks{}, amount);
    sum->total = sum->total - part;
    amount = amount - part;
  }
  return amount;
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
  for (auto [which, open] : earlier.open) {
    if (later.open.contains(which)) continue;
    const Ticks early = elapsed(std::get<2>(which), earlier.at);
    if (open.key.measure == Measure::holds) {
      // A briefer hold may be in no sum.
      constexpr Ticks kNeverMissed = Ticks::about_microseconds(4000);
      if (early > kNeverMissed && shorten(sums, open.key, early))
        take_off(sums, open.key.group, Measure::holds_from, open.acquired_at, early);
    } else if (!shorten(sums, open.key, early)) {
      open.key.measure = Measure::timeouts;
      shorten(sums, open.key, early);
    }
  }
  // What was owed at the start has been charged since, unless the same hold still owes it.
  auto still_owed = uncharged_in(later);
  for (const auto& [group, by_holder] : uncharged_in(earlier)) {
    for (const auto& [holder, owed] : by_holder) {
      const Ticks rest = take_off(sums, group, Measure::blame, holder, owed);
      take_off(sums, group, Measure::blame, std::nullopt, elapsed(still_owed[group][holder], rest));
    }
  }
  std::erase_if(sums, [](const auto& entry) { return entry.second.count == 0; });
  return sums;
}

}  // namespace mutrace
