#include "report/analysis/findings.hpp"

#include <algorithm>
#include <optional>

#include "report/analysis/naming.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

/// Less waiting than this is not worth advice.
bool matters(const Profile& profile, const Lock& lock) {
  return lock.wait() >= 1ms && share_of(lock.wait(), profile.runtime) >= 0.002;
}

std::optional<Chain> find_chain(const Profile& profile, LockId id) {
  Chain chain;
  for (LockId at = id; !profile[at].holders_waited_for.empty();) {
    const Link link = profile[at].holders_waited_for[0];
    const bool is_circle = (link.lock == id && !chain.links.empty()) ||
                           std::ranges::count(chain.links, link.lock, &Link::lock) > 0;
    if (share_of(link.wait, profile[at].wait()) < 0.3 || is_circle) break;
    chain.links.push_back(link);
    at = link.lock;
  }
  return chain.links.empty() ? std::nullopt : std::optional(chain);
}

/// Long means much more than a sleep and a wake cost, so that shortening the hold would pay.
std::optional<LongHolds> find_long_holds(const Lock& lock, const std::vector<Place>& holders) {
  const auto is_long = [](const Place& place) {
    return !place.frames.empty() && place.mean_hold >= 100us;
  };
  Nanoseconds caused{};
  for (const Place& place : holders) {
    if (is_long(place)) caused += place.wait;
  }
  if (share_of(caused, lock.wait()) < 0.5) return std::nullopt;
  return LongHolds{*std::ranges::find_if(holders, is_long)};
}

std::optional<ManyShortHolds> find_many_short_holds(const Profile& profile, const Lock& lock) {
  const double per_second =
      static_cast<double>(lock.acquired()) / std::chrono::duration<double>(profile.runtime).count();
  const Nanoseconds median = lock.holds.quantile(0.5);
  if (lock.acquired() < 10'000 || per_second < 20'000 || median > 5us || lock.contended() < 20) {
    return std::nullopt;
  }
  return ManyShortHolds{per_second, median};
}

std::optional<Descheduled> find_descheduling(const Profile& profile, const Lock& lock,
                                             const std::vector<Place>& holders) {
  Nanoseconds in_long_waits{};
  for (const auto& [number, bin] : lock.waits.bins()) {
    if (mean_of(bin.total, bin.count) >= 1ms) in_long_waits += bin.total;
  }
  const double share = share_of(in_long_waits, lock.wait());
  if (profile.thread_count <= profile.cpus || share < 0.6 || holders.empty() ||
      holders[0].frames.empty() || holders[0].mean_hold > 10us || lock.open_waits > 0) {
    return std::nullopt;
  }
  return Descheduled{share};
}

std::optional<HotShard> find_hot_shard(const Profile& profile, const Lock& lock) {
  HotShard hot{{lock.name, lock.address, lock.wait()}, 0, {}};
  if (lock.hottest) {
    hot = {*lock.hottest, lock.instances, lock.wait()};
  } else if (lock.naming == Lock::Naming::variable && lock.name.find('[') != std::string::npos) {
    // Elements that the report does not show still go by `symbol+offset`.
    const std::string pattern = without_indices(lock.name);
    const std::string symbol = lock.name.substr(0, lock.name.find_first_of("[."));
    for (const Lock& other : profile.locks) {
      if (other.kind != lock.kind || other.naming != Lock::Naming::variable) continue;
      if (without_indices(other.name) == pattern ||
          other.name.substr(0, other.name.find('+')) == symbol) {
        ++hot.shards;
        hot.wait_of_all += other.wait();
      }
    }
  }
  if (hot.shards < 4 || share_of(hot.shard.wait, hot.wait_of_all) < 0.6) return std::nullopt;
  return hot;
}

/// A writer is starved if it waits through many read holds, not just for the ones that it found.
std::optional<StarvedWriters> find_starved_writers(const Lock& lock,
                                                   const std::vector<Place>& holders) {
  const Nanoseconds mean_wait =
      mean_of(lock.exclusive.wait, lock.exclusive.contended + lock.timeouts + lock.open_waits);
  const Nanoseconds mean_read = std::max(mean_of(lock.shared.hold, lock.shared.acquired),
                                         holders.empty() ? Nanoseconds{} : holders[0].mean_hold);
  if (lock.kind != Lock::Kind::rwlock ||
      lock.variety == Lock::Variety::prefers_writers_nonrecursive ||
      share_of(lock.exclusive.wait, lock.wait()) < 0.6 ||
      lock.shared.hold < 3 * lock.exclusive.hold ||
      lock.shared.acquired < 2 * lock.exclusive.acquired || mean_wait < 3 * mean_read ||
      mean_wait < 100us) {
    return std::nullopt;
  }
  return StarvedWriters{mean_wait, mean_read};
}

std::optional<SpinningTries> find_spinning_tries(const Lock& lock) {
  if (lock.triers.empty()) return std::nullopt;
  const Trier& trier = lock.triers[0];
  if (trier.failed < kManyFailedTries || trier.failed < 3 * trier.succeeded) return std::nullopt;
  return SpinningTries{trier};
}

}  // namespace

std::vector<Finding> findings_for(const Profile& profile, LockId id,
                                  const std::vector<Place>& holders) {
  const Lock& lock = profile[id];
  std::vector<Finding> findings;
  const auto add = [&](const auto& finding) {
    if (finding) findings.emplace_back(*finding);
    return finding.has_value();
  };
  if (matters(profile, lock)) {
    // Each of these explains the waiting better than those after it.
    if (!add(find_chain(profile, id)) && !add(find_starved_writers(lock, holders)) &&
        !add(find_long_holds(lock, holders))) {
      add(find_many_short_holds(profile, lock));
      add(find_descheduling(profile, lock, holders));
    }
    add(find_hot_shard(profile, lock));
  }
  add(find_spinning_tries(lock));
  return findings;
}

bool risks_priority_inversion(const Lock& lock) {
  return lock.is_lock() && lock.real_time_use && lock.normal_use &&
         lock.protocol == Lock::Protocol::none;
}

}  // namespace mutrace
