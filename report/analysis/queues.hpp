#pragma once

// Sleep that is in no lock's figures, but may be what holds the program back.

#include <vector>

#include "report/analysis/places.hpp"

namespace mutrace {

struct Queue {
  enum class Doubt {
    /// The sleepers are woken by threads that sleep at the same place at other times.
    peers,
    /// A futex whose frames say nothing.
    unclear,
  };
  Doubt doubt{};
  /// The rows that have this sleep, the one with most of it first.
  std::vector<LockId> rows;
  Nanoseconds wait{};
  std::vector<Place> sleepers;
  /// Their waiting sums to that of the whole rows.
  std::vector<Place> wakers;
};

/// Those with enough sleep to matter, the longest first.
std::vector<Queue> find_queues(const Profile& profile, const Wrappers& wrappers);

/// Whether so much waiting could hold a run back.
bool could_matter(Nanoseconds wait, const Profile& profile);

}  // namespace mutrace
