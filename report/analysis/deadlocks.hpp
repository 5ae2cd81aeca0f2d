#pragma once

#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// The cycles among the profile's open waits and holds. A wait with a deadline is in none.
std::vector<Deadlock> find_deadlocks(const Profile& profile);

}  // namespace mutrace
