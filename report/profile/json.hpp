#pragma once

// The saved profile. docs/profile-format.md describes it.

#include <string>

#include "report/profile/profile.hpp"

namespace mutrace {

inline constexpr int kProfileVersion = 1;

std::string to_json(const Profile& profile);

}  // namespace mutrace
