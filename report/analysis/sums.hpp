#pragma once

// Adding locks up and ranking them, as folding, merging and narrowing all do.

#include <bit>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "report/profile/profile.hpp"

namespace mutrace {

template <typename T>
void append(std::vector<T>& to, const std::vector<T>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

/// All but the wall time and the hottest member, which do not add. The lists are only appended.
void add(Lock& to, const Lock& from);

/// Leaves one entry for each stack, thread or lock in each of the lists, the heaviest first.
void combine_lists(Lock& lock);

/// Larger comes first in a profile.
inline auto importance(const Lock& lock) {
  const int kind = lock.is_lock() ? 0 : -static_cast<int>(lock.kind);
  return std::tuple(kind, lock.wait(), lock.failed_tries, lock.acquired(), ~lock.id);
}

/// After `profile.locks` has been rearranged: brings all that refers to a lock up to date, and
/// drops what refers to one that has no new id.
void renumber_locks(Profile& profile, std::span<const std::optional<LockId>> new_ids);

/// Puts the locks that are to be kept in order of importance.
void rank_locks(Profile& profile, const std::vector<bool>& kept);

/// Puts the threads that waited in order of their waiting, and drops the others.
void rank_threads(Profile& profile);

/// Changes `field` in proportion, so that it sums to exactly `total`. All zeros count as all ones.
template <typename T, typename Number>
void apportion(std::vector<T>& items, Number T::*field, Number total) {
  __extension__ using Wide = unsigned __int128;
  const auto raw = [](Number number) { return std::bit_cast<std::uint64_t>(number); };
  Wide whole = 0;
  for (const T& item : items) whole += raw(item.*field);
  Wide seen = 0;
  std::uint64_t given = 0;
  for (T& item : items) {
    seen += whole == 0 ? 1 : raw(item.*field);
    const auto due =
        static_cast<std::uint64_t>(seen * raw(total) / (whole == 0 ? items.size() : whole));
    item.*field = Number(due - std::exchange(given, due));
  }
}

}  // namespace mutrace
