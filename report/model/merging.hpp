#pragma once

// Merging and ranking rows. Both change their ids, and bring all that refers to one up to date.

#include <functional>

#include "report/model/adding.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// Larger comes first in a profile.
inline auto importance(const Lock& row) {
  const int kind = row.is_lock() ? 0 : -static_cast<int>(row.kind);
  return std::tuple(kind, row.cost().count(), row.failed_tries, row.acquired().value, ~row.id);
}

/// The positions of the items that are kept, in falling order of their keys. Stable. Each key is
/// worked out once, since a hundred thousand rows do not fit in any cache.
std::vector<std::size_t> falling_order(const auto& items, auto is_kept, auto key_of) {
  using Key = std::decay_t<decltype(std::invoke(key_of, items[0]))>;
  std::vector<std::pair<Key, std::size_t>> keyed;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (is_kept(items[i])) keyed.emplace_back(std::invoke(key_of, items[i]), ~i);
  }
  std::ranges::sort(keyed, std::greater{});
  std::vector<std::size_t> order(keyed.size());
  std::ranges::transform(keyed, order.begin(), [](const auto& each) { return ~each.second; });
  return order;
}

inline constexpr auto kAll = [](const auto& /*item*/) { return true; };

template <typename Id>
using NewIds = std::vector<std::optional<Id>>;

/// In place, since the rows may be most of our memory.
template <typename Id, typename T>
NewIds<Id> rank(std::vector<T>& items, auto is_kept, auto key_of) {
  const std::vector<std::size_t> order = falling_order(items, is_kept, key_of);
  NewIds<Id> ids(items.size());
  for (std::size_t i = 0; i < order.size(); ++i) ids[order[i]] = static_cast<Id>(i);
  NewIds<Id> targets = ids;
  for (std::size_t i = 0; i < items.size(); ++i) {
    for (std::size_t to = 0; (to = position(targets[i].value_or(static_cast<Id>(i)))) != i;) {
      std::swap(items[i], items[to]);
      std::swap(targets[i], targets[to]);
    }
  }
  items.resize(order.size());
  return ids;
}

/// Drops what refers to something that has no new id.
template <typename Id>
void renumber(Run& run, auto& rows, const NewIds<Id>& ids) {
  const auto is_orphan = [&](const auto& item) {
    bool found = false;
    for_each_member<Id>(item, [&](Id id) { found = found || !ids[position(id)]; });
    return found;
  };
  const auto drop_orphans = [&]<typename T>(Field, T&& list) {
    if constexpr (IsList<std::remove_cvref_t<T>>) std::erase_if(list, is_orphan);
  };
  for_each_row(rows, [&](Lock& lock) { Lock::fields(drop_orphans, lock); });
  Run::fields(drop_orphans, run);
  const auto replace = [&](Id& id) { id = ids[position(id)].value_or(Id{}); };
  for_each_row(rows, [&](Lock& lock) { for_each_member<Id>(lock, replace); });
  for_each_member<Id>(run, replace);
}

template <typename IsKept = decltype(kAll)>
void rank_rows(Run& run, auto& rows, IsKept is_kept = kAll) {
  Nanoseconds in_calls{};
  for (const Lock& row : rows) in_calls += row.call_cpu();
  const bool are_calls_shown = calls_could_matter(in_calls, run);
  for (Lock& row : rows) row.is_ranked_by_calls = are_calls_shown;
  renumber(run, rows, rank<LockId>(rows, is_kept, importance));
}

/// Calls `visit` on all that has a lock and one of its paths.
void move_references(Run& run, auto& rows, const auto& visit) {
  for_each_row(rows, [&](Lock& lock) { std::ranges::for_each(lock.holders_waited_for, visit); });
  for_each_member<Pending>(run, visit);
  for_each_member<Event>(run, visit);
}

/// The time with at least one waiter, and when the waiting was.
struct Wall {
  Time time;
  Series waiting;
};

/// For waits that were measured apart. Within each step of the run they are taken to be
/// independent.
Time unite(const std::vector<Wall>& walls, const Run& run);

using Keys = std::vector<std::string>;

/// Positions that have a key in common are in one set, as are those that a third links. All is in
/// the order given. Sets of one are left out.
std::vector<std::vector<std::size_t>> sets_by_keys(const std::vector<std::size_t>& order,
                                                   const std::function<Keys(std::size_t)>& keys_of);

/// Makes one row of those that have a key in common. They become its paths, and it is like the one
/// that appeared first. `keys_of` sees the most important row first, and `finish` each new one.
template <typename T>
void merge_rows(Run& run, std::vector<T>& rows, const auto& keys_of, const auto& finish) {
  const auto sets = sets_by_keys(falling_order(rows, kAll, importance),
                                 [&](std::size_t i) { return keys_of(rows[i]); });
  std::vector<std::optional<std::pair<LockId, std::uint32_t>>> moves(rows.size());
  for (const std::vector<std::size_t>& set : sets) {
    for (std::uint32_t i = 0; i < set.size(); ++i) moves[set[i]] = {static_cast<LockId>(set[0]), i};
  }
  move_references(run, rows, [&](auto& reference) {
    const std::size_t row = position(reference.lock);
    std::tie(reference.lock, reference.path) = moves[row].value_or(
        std::pair(reference.lock, rows[row].paths.empty() ? 0 : reference.path));
  });
  Nanoseconds in_runs_wall{};
  for (const Part& row : rows) {
    if (row.is_lock() && !row.is_new_lock) in_runs_wall += row.wait();
  }
  for (const std::vector<std::size_t>& set : sets) {
    const std::size_t first =
        std::ranges::min(set, {}, [&](auto i) { return std::pair(rows[i].id, i); });
    T sum = rows[first];
    std::vector<Wall> walls;
    for (const std::size_t i : set) {
      if (i != first) add(sum, rows[i]);
      walls.push_back({rows[i].wall, rows[i].over_time});
      sum.paths.push_back(std::move(rows[i]));
    }
    sum.wall = unite(walls, run);
    sum.wall.cap(sum.wait());
    if (sum.is_lock() && !sum.is_new_lock) {
      sum.wall.cap(run.wall);
      if (sum.wait() == in_runs_wall) sum.wall = run.wall;
    }
    finish(sum);
    rows[set[0]] = std::move(sum);
  }
  rank_rows(run, rows, [&](const T& row) {
    const auto& move = moves[&row - rows.data()];
    return !move || move->second == 0;
  });
  for (Part& row : rows) combine_lists(row);
}

}  // namespace mutrace
