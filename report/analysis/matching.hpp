#pragma once

#include <optional>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// For each lock of `after`, the same lock in `before`, if it is there.
///
/// A rebuild moves addresses and lines, so neither is compared. A named lock goes by its name, and
/// any other by the functions on its origin's stack. Those that are alike in this pair off by the
/// functions that wait for them and hold them, or else in the order of their lines. Those functions
/// also match what is left: a first use varies from run to run, and an init may become a tail call.
std::vector<std::optional<LockId>> match_locks(const Profile& before, const Profile& after);

}  // namespace mutrace
