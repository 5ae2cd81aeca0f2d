#pragma once

// The patterns that a lock's figures show. Renderers put them into words.

#include <cstdint>
#include <variant>
#include <vector>

#include "report/analysis/places.hpp"
#include "report/profile/profile.hpp"

namespace mutrace {

/// Fewer failed tries than this are no spinning.
inline constexpr std::uint64_t kManyFailedTries = 1000;

struct LongHolds {
  Place place;
};

struct ManyShortHolds {
  double per_second;
  Nanoseconds median;
};

/// Most of the waiting is in waits far longer than the blamed holds, on too few CPUs.
struct Descheduled {
  double share;
};

struct HotShard {
  Lock::Member shard;
  std::uint64_t shards;
  Nanoseconds wait_of_all;
};

struct StarvedWriters {
  Nanoseconds mean_wait;
  Nanoseconds mean_read_hold;
};

struct SpinningTries {
  Trier trier;
};

/// The lock's holders waited for the first link's lock, its holders for the next, and so on.
struct Chain {
  std::vector<Link> links;
};

using Finding = std::variant<LongHolds, ManyShortHolds, Descheduled, HotShard, StarvedWriters,
                             SpinningTries, Chain>;

/// `holders` is the lock's holding_places().
std::vector<Finding> findings_for(const Profile& profile, LockId id,
                                  const std::vector<Place>& holders);

/// Real-time and normal threads share it, and a normal holder does not inherit a waiter's priority.
bool risks_priority_inversion(const Lock& lock);

}  // namespace mutrace
