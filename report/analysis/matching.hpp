#pragma once

#include <optional>
#include <vector>

#include "report/profile/profile.hpp"

namespace mutrace {

/// For each lock of `after`, the same lock in `before`, if it is there.
///
/// A rebuild moves addresses and lines, so neither is compared. A named lock goes by its name, and
/// any other by the functions on its origin's stack. Those that are alike in this pair off in the
/// order of their lines. What is left is matched by the functions that wait for it and hold it, as
/// a lock without an init call may be first used elsewhere in each run.
std::vector<std::optional<LockId>> match_locks(const Profile& before, const Profile& after);

}  // namespace mutrace
