#pragma once

// What a lock's holders were doing, gathered for a person.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "report/names/places.hpp"

namespace mutrace {

struct InsidePart {
  Activity activity{};
  std::string detail;
  /// From the work up to the function that took the lock. Empty where the place is not known.
  Stack frames;
  /// The library's function that most of it is in.
  std::string callee;
  Nanoseconds wait{};
  /// No line of the first frame's function has most of it.
  bool is_spread = false;
  /// What is left of that function beside other parts.
  bool is_rest = false;
  /// Most of it is: see Inside.
  bool in_or_after = false;
};

using InsideTest = std::function<bool(const Inside&)>;

/// The share of the waiting in the entries that pass.
double share_inside(const Lock& lock, const InsideTest& test);

/// The heaviest first. A call with less than `least` of the lock's waiting stays with its
/// caller.
std::vector<InsidePart> parts_inside(const Profile& profile, const Lock& lock, double least = 0.05,
                                     const InsideTest& test = {});

/// How much of the run a lock was held exclusively, if that can be told.
struct Fullness {
  /// Of several instances, by the fullest that we know of.
  Share held;
  /// By what factor the same work could grow with any number of CPUs. Zero if nothing follows.
  double headroom = 0;
};
std::optional<Fullness> fullness_of(const Profile& profile, const Lock& lock);

/// Whether processes that are not in the profile seem to hold it too.
bool has_unseen_processes(const Profile& profile, const Lock& lock);
inline bool knows_all_holds(const Profile& profile, const Lock& lock) {
  return lock.hold().is_known() && !has_unseen_processes(profile, lock);
}

}  // namespace mutrace
