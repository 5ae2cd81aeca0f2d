#pragma once

// The fourth stage: what the figures say. Renderers only word it.

#include <vector>

#include "report/names/places.hpp"

namespace mutrace {

/// Sleep that is in no lock's figures, but may be what holds the program back.
struct Queue {
  enum class Doubt {
    /// The sleepers are woken by threads that sleep at the same place at other times.
    peers,
    /// A futex whose frames say nothing.
    unclear,
  };
  Doubt doubt{};
  /// The rows that have this sleep, the one with most of it first.
  std::vector<SleepId> rows;
  Time wait;
  std::vector<Place> sleepers;
  /// Their waiting sums to that of the whole rows.
  std::vector<Place> wakers;
};

struct Report : Profile {
  /// In the order of their locks.
  std::vector<Finding> findings;
  /// Those with enough sleep to matter, the longest first.
  std::vector<Queue> queues;
};

Report judge(Profile profile);

/// The cycles among the profile's open waits and holds. A wait with a deadline is in none.
std::vector<Deadlock> find_deadlocks(const Profile& profile);
/// A program may have another thread unlock what an ended one took, but would do so soon.
bool is_abandoned_for_good(const Pending& hold);
std::vector<Pending> waits_behind(const Profile& profile, const Pending& hold);

std::vector<Queue> find_queues(const Profile& profile);

}  // namespace mutrace
