#pragma once

#include <string>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Each is a list of alternatives, and an empty list lets everything pass. A pattern is a whole
/// name if there is such a name; else it may have `*` and `?`; else it is any part of a name.
struct Narrowing {
  /// Names or addresses.
  std::vector<std::string> locks;
  /// Names or ids.
  std::vector<std::string> threads;
  std::vector<std::string> functions;

  [[nodiscard]] bool empty() const { return locks.empty() && threads.empty() && functions.empty(); }
};

/// Leaves only the waiting that is asked for, and notes that in the profile.
///
/// A wait is known by its thread and stack, and a hold by its stacks, but not which hold caused
/// which wait. So where one side of a lock is cut down, the other is scaled to match.
Profile narrow(Profile profile, const Narrowing& narrowing);

}  // namespace mutrace
