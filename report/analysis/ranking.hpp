#pragma once

// Putting a profile's locks and threads in order, which changes their ids.

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Larger comes first in a profile.
inline auto importance(const Lock& lock) {
  const int kind = lock.is_lock() ? 0 : -static_cast<int>(lock.kind);
  return std::tuple(kind, lock.wait(), lock.failed_tries, lock.acquired(), ~lock.id);
}

/// Stable. Each key is worked out once, since a hundred thousand rows do not fit in any cache.
void sort_falling(std::vector<std::size_t>& indices, const auto& key_of) {
  std::vector<std::pair<decltype(key_of(indices[0])), std::size_t>> keyed;
  keyed.reserve(indices.size());
  for (const std::size_t index : indices) keyed.emplace_back(key_of(index), index);
  std::ranges::stable_sort(keyed, std::greater{}, [](const auto& each) { return each.first; });
  std::ranges::transform(keyed, indices.begin(), [](const auto& each) { return each.second; });
}

/// After `profile.locks` has been rearranged: brings all that refers to a lock up to date, and
/// drops what refers to one that has no new id.
void renumber_locks(Profile& profile, const std::vector<std::optional<LockId>>& new_ids);

/// Puts all rows in order of importance.
void rank_rows(Profile& profile);

/// Puts the locks that are to be kept in order of importance, and drops the events and open waits
/// of what is no lock.
void rank_locks(Profile& profile, const std::vector<bool>& kept);
void rank_locks(Profile& profile);

/// Puts the threads that waited in order of their waiting, and drops the others.
void rank_threads(Profile& profile);

}  // namespace mutrace
