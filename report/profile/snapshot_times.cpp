// When the waiting happened: wall times, and each lock's waiting over the time of the run.

#include <algorithm>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

/// Waits that found the log full are taken to overlap as much as the others did.
void allow_for_unlogged(Nanoseconds& wall, bool& estimated, Nanoseconds wait,
                        Nanoseconds unlogged) {
  if (unlogged == Nanoseconds{} || unlogged > wait) return;
  constexpr double kNegligible = 0.005;
  wall += unlogged == wait ? unlogged
                           : scaled(unlogged, std::min(1.0, share_of(wall, wait - unlogged)));
  estimated = share_of(unlogged, wall) > kNegligible;
}

}  // namespace

void SnapshotReader::merge_wall_times() {
  std::ranges::sort(unmerged_waits_, {}, &layout::WaitLog::Entry::start);
  for (const auto& [start, end, ref] : unmerged_waits_) {
    Tally* const target = tally(ref);
    if (target == nullptr) continue;
    target->unmerged_waits.emplace_back(start, end);
    target->record.wall.cover(start, end);
    Tally* const head = group(*target).parent ? tally(target->record.parent) : target;
    head->record.family_wall.cover(start, end);
    header_.wall.cover(start, end);
  }

  const auto in_window = [&](Ref<layout::Group> ref, Counters::Wall wall) {
    if (window_ == nullptr) return wall;
    counters_.walls[ref] = wall;
    const Counters::Wall before = earlier_.walls[ref];
    return Counters::Wall{wall.own - before.own, wall.family - before.family};
  };
  Profile& profile = snapshot_.profile;
  Nanoseconds unlogged{};
  for (const auto& [ref, each] : tallies_) {
    Lock& entry = lock(each);
    const Counters::Wall wall =
        in_window(ref, {each.record.wall.total.load(), each.record.family_wall.total.load()});
    entry.wall = nanoseconds(wall.own);
    group(each).family_wall = nanoseconds(wall.family);
    allow_for_unlogged(entry.wall, entry.wall_estimated, entry.wait(), each.unlogged);
    unlogged += each.unlogged;
  }
  profile.wall = nanoseconds(in_window({}, {header_.wall.total.load()}).own);
  allow_for_unlogged(profile.wall, profile.wall_estimated, profile.wait(), unlogged);
  profile.wall = std::min({profile.wall, profile.wait(), profile.runtime});
}

void SnapshotReader::read_series(const Tally& tally) {
  if (lock(tally).wait() == Nanoseconds{}) return;
  const Ticks origin = header_.process.started.ticks;
  const Ticks run = elapsed(origin, moment_.end);
  const std::uint64_t shift = std::bit_width(run.bits() / layout::Series::kBins);
  snapshot_.profile.step =
      std::max(nanoseconds(Ticks::wrap(std::uint64_t{1} << shift)), Nanoseconds(1));

  layout::Series series = arena_.read(tally.record.series.load()).value_or(layout::Series{shift});
  // A thread that ran on while we read can have widened it once more.
  if (series.shift > shift) return;
  while (series.shift < shift) series.widen();
  for (const auto& [start, end] : tally.unmerged_waits) {
    series.add(elapsed(origin, start), std::min(elapsed(origin, end), run));
  }
  for (std::uint32_t bin = 0; bin < series.bins.size(); ++bin) {
    if (series.bins[bin] > Ticks{}) lock(tally).over_time[bin] = nanoseconds(series.bins[bin]);
  }
}

}  // namespace mutrace
