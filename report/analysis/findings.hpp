#pragma once

#include <cstdint>

#include "report/model/profile.hpp"

namespace mutrace {

/// Fewer failed tries than this are no spinning.
inline constexpr std::uint64_t kManyFailedTries = 1000;

/// Replaces the profile's findings with those that its figures show now.
void make_findings(Profile& profile);

}  // namespace mutrace
