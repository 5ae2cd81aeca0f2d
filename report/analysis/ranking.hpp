#pragma once

// Putting a profile's locks and threads in order, which changes their ids.

#include <optional>
#include <tuple>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Larger comes first in a profile.
inline auto importance(const Lock& lock) {
  const int kind = lock.is_lock() ? 0 : -static_cast<int>(lock.kind);
  return std::tuple(kind, lock.wait(), lock.failed_tries, lock.acquired(), ~lock.id);
}

/// After `profile.locks` has been rearranged: brings all that refers to a lock up to date, and
/// drops what refers to one that has no new id.
void renumber_locks(Profile& profile, const std::vector<std::optional<LockId>>& new_ids);

/// Puts the locks that are to be kept in order of importance, and drops the events and open waits
/// of what is no lock.
void rank_locks(Profile& profile, const std::vector<bool>& kept);
void rank_locks(Profile& profile);

/// Puts the threads that waited in order of their waiting, and drops the others.
void rank_threads(Profile& profile);

}  // namespace mutrace
