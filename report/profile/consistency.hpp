#pragma once

#include <optional>

#include "report/profile/profile.hpp"

namespace mutrace {

/// Throws BadProfile if a profile from outside refers to what it does not have, or if its figures
/// contradict each other or `stated_wait`, the total that the file gave.
void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait);

}  // namespace mutrace
