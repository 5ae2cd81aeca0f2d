#pragma once

// Where in the code a lock's cost has changed.

#include <vector>

#include "report/compare/comparison.hpp"
#include "report/judge/inside.hpp"
#include "report/names/places.hpp"

namespace mutrace {

/// A line that holds the lock, or waits for it. After a rebuild it is all the lines of its
/// function.
struct SiteChange {
  View view{};
  /// The latest run that has it, and its frame there.
  std::size_t run = 0;
  FrameId frame{};
  Sides cost = {};
};

/// What the holders were doing, with all that it calls.
struct InsideChange {
  /// The part is of this run, which is one after if those have it.
  std::size_t run = 0;
  InsidePart part;
  /// Of the runs that have enough samples, which may be none.
  Sides cost;
  Sides load;
};

/// These two give the changes by a tenth of the lock's cost or more, the largest first. Sites may
/// be within the noise. They are left out where much of the code has no name that all the runs
/// share.
std::vector<SiteChange> changed_sites(const Comparison& comparison, const Change& change);
std::vector<InsideChange> changes_inside(const Comparison& comparison, const Change& change);

}  // namespace mutrace
