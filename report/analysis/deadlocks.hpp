#pragma once

#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// The cycles among the profile's open waits and holds. A wait with a deadline is in none.
std::vector<Deadlock> find_deadlocks(const Profile& profile);

/// A program may have another thread unlock what an ended one took, but would do so soon.
bool is_abandoned_for_good(const Pending& hold);

std::vector<Pending> waits_behind(const Profile& profile, const Pending& hold);

}  // namespace mutrace
