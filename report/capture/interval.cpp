#include "report/capture/reading.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "report/model/units.hpp"

namespace mutrace {
namespace {

namespace measure = layout::measure;
using Key = layout::Sum::Key;
using GroupRef = Reading::GroupRef;
using StackRef = layout::Ref<layout::Stack>;
using Sums = Reading::Sums;

Ticks mean_of(const Reading::Sum& sum) {
  return sum.total / std::max<std::int64_t>(static_cast<std::int64_t>(sum.count), 1);
}

/// Finds a wait or hold of at least `early` that `what` describes but for its bucket, and takes
/// that much off it. If another in the same sum was longer, only the histogram is the worse for it.
bool shorten(Sums& sums, GroupRef group, auto what, Ticks early) {
  for (int bucket = bucket_of({INT64_MAX}); bucket >= bucket_of(early); --bucket) {
    what.bucket = static_cast<std::uint8_t>(bucket);
    const auto found = sums.find(Key::of(group, what));
    if (found == sums.end() || found->second.count == 0) continue;
    Reading::Sum& sum = found->second;
    const Ticks length = mean_of(sum);
    sum = {sum.count - 1, sum.total - length, sum.count > 1 ? length : Ticks{}};
    const Ticks rest = elapsed(early, length);
    what.bucket = bucket_of(rest);
    sums[Key::of(group, what)].add({1, rest, rest});
    return true;
  }
  return false;
}

template <typename Measure>
auto sums_of(auto& sums, GroupRef group) {
  return std::pair(sums.lower_bound({group, {}, measure::kNumber<Measure>}),
                   sums.lower_bound({group, {}, measure::kNumber<Measure> + 1}));
}

template <typename Measure>
Ticks total_of(const Sums& sums, GroupRef group) {
  Ticks total{};
  for (auto [sum, end] = sums_of<Measure>(sums, group); sum != end; ++sum)
    total = total + sum->second.total;
  return total;
}

/// The waiting that no hold has been charged with yet, by where that hold began.
std::map<GroupRef, std::map<StackRef, Ticks>> uncharged_in(const Reading& reading) {
  std::map<std::uint64_t, StackRef> holders;
  for (const Reading::Open& hold : reading.open_holds)
    holders.emplace(hold.event.address, hold.event.stack);
  std::map<GroupRef, std::map<StackRef, Ticks>> uncharged;
  for (const Reading::Open& wait : reading.open_waits) {
    if (wait.role != layout::Wait::Role::contention) continue;
    Ticks& behind =
        uncharged[wait.event.group][holders.emplace(wait.event.address, wait.holder).first->second];
    behind = behind + elapsed(wait.event.start, reading.at);
  }
  // Earlier holds have taken their part of the waits that are open.
  for (auto& [group, by_holder] : uncharged) {
    Ticks open{};
    for (const auto& [holder, waiting] : by_holder) open = open + waiting;
    const Ticks owed = elapsed(total_of<measure::Blame>(reading.sums, group),
                               total_of<measure::Waits>(reading.sums, group) + open);
    for (auto& [holder, waiting] : by_holder) waiting = part_of(waiting, owed, open);
  }
  return uncharged;
}

/// Takes `amount` off the sums of the holds begun at `holder`, or with none, off the largest sum.
/// Returns what could not be taken.
template <typename Measure>
Ticks take_off(Sums& sums, GroupRef group, std::optional<StackRef> holder, Ticks amount) {
  std::vector<Reading::Sum*> candidates;
  for (auto [sum, end] = sums_of<Measure>(sums, group); sum != end; ++sum) {
    if (!holder || sum->first.template as<Measure>().acquired_at == holder)
      candidates.push_back(&sum->second);
  }
  std::ranges::sort(candidates, std::greater{}, &Reading::Sum::total);
  for (Reading::Sum* const sum : candidates) {
    const Ticks part = std::clamp(sum->total, Ticks{}, amount);
    sum->total = sum->total - part;
    amount = amount - part;
  }
  return amount;
}

/// Those of `earlier` that are not among `later`.
std::vector<Reading::Open> ended_since(std::vector<Reading::Open> earlier,
                                       const std::vector<Reading::Open>& later) {
  const auto identity = [](const Reading::Open& open) {
    return std::tuple(open.event.serial, open.event.address, open.event.start);
  };
  std::set<decltype(identity({}))> still_open;
  for (const Reading::Open& open : later) still_open.insert(identity(open));
  std::erase_if(earlier, [&](const auto& open) { return still_open.contains(identity(open)); });
  return earlier;
}

void subtract_sums(Sums& sums, const Reading& earlier, const Reading& later) {
  for (const auto& [key, before] : earlier.sums) {
    // A lock that was made before the interval is one of its locks all the same.
    if (key.is<measure::Births>() || key.is<measure::Deaths>()) continue;
    // These say what a thing is, and so hold for every interval.
    if (key.is<measure::Releases>() || key.is<measure::OddSleeps>()) continue;
    Reading::Sum& sum = sums[key];
    sum = sum.count > before.count
              ? Reading::Sum{sum.count - before.count, sum.total - before.total, sum.longest}
              : Reading::Sum{};
    if (sum.longest <= before.longest) sum.longest = std::min(sum.longest, mean_of(sum));
  }
  for (Reading::Open& wait : ended_since(earlier.open_waits, later.open_waits)) {
    const Ticks early = elapsed(wait.event.start, wait.event.end);
    if (wait.role == layout::Wait::Role::nested ||
        shorten(sums, wait.event.group, wait.measure, early))
      continue;
    wait.measure.outcome = measure::Outcome::gave_up;
    shorten(sums, wait.event.group, wait.measure, early);
  }
  for (const Reading::Open& hold : ended_since(earlier.open_holds, later.open_holds)) {
    // A briefer hold may be in no sum.
    constexpr Ticks kNeverMissed = Ticks::about_microseconds(4000);
    const Ticks early = elapsed(hold.event.start, earlier.at);
    if (early > kNeverMissed &&
        shorten(sums, hold.event.group, measure::Holds{hold.event.mode()}, early))
      take_off<measure::HoldsFrom>(sums, hold.event.group, hold.event.stack, early);
  }
  // What was owed at the start has been charged since, unless the same hold still owes it.
  auto still_owed = uncharged_in(later);
  for (const auto& [group, by_holder] : uncharged_in(earlier)) {
    for (const auto& [holder, owed] : by_holder) {
      const Ticks rest = take_off<measure::Blame>(sums, group, holder, owed);
      take_off<measure::Blame>(sums, group, std::nullopt, elapsed(still_owed[group][holder], rest));
    }
  }
  std::erase_if(sums, [](const auto& entry) { return entry.second.count == 0; });
}

template <typename T>
void subtract(Shared<T>& from, const Shared<T>& amount) {
  from.store(less(from.load(), amount.load()));
}

/// Calls `both` on the values under each key that the two maps share.
void pair_up(auto& later, const auto& earlier, auto both) {
  for (auto& [key, value] : later) {
    if (const auto before = earlier.find(key); before != earlier.end()) both(value, before->second);
  }
}

}  // namespace

Reading interval_between(const Reading& earlier, const Reading& later) {
  Reading interval = later;
  interval.since = earlier.at;
  subtract_sums(interval.sums, earlier, later);
  subtract(interval.header.wall.total, earlier.header.wall.total);
  subtract(interval.header.sampling.covered, earlier.header.sampling.covered);
  subtract(interval.header.sampling.stopped, earlier.header.sampling.stopped);
  layout::Times& times = interval.header.times;
  const layout::Times& so_far = earlier.header.times;
  subtract(times.other_lives, so_far.other_lives);
  subtract(times.on_cpu_ns, so_far.on_cpu_ns);
  subtract(times.delayed_ns, so_far.delayed_ns);
  subtract(times.resting, so_far.resting);
  subtract(times.idle_cpus, so_far.idle_cpus);
  interval.lives = later.lives - earlier.lives;
  interval.slept_inside_waits = later.slept_inside_waits - earlier.slept_inside_waits;
  pair_up(interval.groups, earlier.groups, [](auto& group, const auto& before) {
    subtract(group.record.wall.total, before.record.wall.total);
    subtract(group.record.family_wall.total, before.record.family_wall.total);
  });
  pair_up(interval.sites, earlier.sites, [](auto& site, const auto& before) {
    site.acquisitions = less(site.acquisitions, before.acquisitions);
    site.owner_changes = less(site.owner_changes, before.owner_changes);
  });
  pair_up(interval.threads, earlier.threads, [](auto& life, const auto& before) {
    life.length = life.length - before.length;
    life.waited = life.waited - before.waited;
    life.waits = less(life.waits, before.waits);
  });
  for (auto* const events : {&interval.events, &interval.unlogged_events}) {
    std::erase_if(*events, [&](const auto& event) { return event.end <= earlier.at; });
  }
  std::erase_if(interval.overwritten, [&](const auto& gap) { return gap.until <= earlier.at; });
  return interval;
}

}  // namespace mutrace
