#include "report/analysis/ranking.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace mutrace {
namespace {

template <typename Id>
using NewIds = std::vector<std::optional<Id>>;

template <typename Id>
void renumber(Profile& profile, const NewIds<Id>& new_ids) {
  const auto is_orphan = [&](const auto& item) {
    bool found = false;
    for_each_member<Id>(item, [&](Id id) { found = found || !new_ids[position(id)]; });
    return found;
  };
  const auto drop_orphans = [&]<typename T>(Field, T&& list) {
    if constexpr (IsList<std::remove_cvref_t<T>>) std::erase_if(list, is_orphan);
  };
  for_each_row(profile, [&](Lock& lock) { Lock::fields(drop_orphans, lock); });
  Profile::fields(drop_orphans, profile);
  for_each_member<Id>(profile, [&](Id& id) { id = new_ids[position(id)].value_or(Id{}); });
}

template <typename Id, typename T>
NewIds<Id> rank(std::vector<T>& items, auto is_kept, auto key) {
  std::vector<T> old = std::exchange(items, {});
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (is_kept(i, old[i])) order.push_back(i);
  }
  sort_falling(order, [&](auto i) { return std::invoke(key, old[i]); });
  items.reserve(order.size());
  NewIds<Id> new_ids(old.size());
  for (const std::size_t i : order) {
    new_ids[i] = static_cast<Id>(items.size());
    items.push_back(std::move(old[i]));
  }
  return new_ids;
}

}  // namespace

void renumber_locks(Profile& profile, const NewIds<LockId>& new_ids) { renumber(profile, new_ids); }

void rank_rows(Profile& profile) {
  renumber(profile, rank<LockId>(
                        profile.locks, [](auto&&...) { return true; }, importance));
}

void rank_locks(Profile& profile, const std::vector<bool>& kept) {
  const auto is_kept = [&](std::size_t i, const Lock&) { return kept[i]; };
  NewIds<LockId> new_ids = rank<LockId>(profile.locks, is_kept, importance);
  for (std::optional<LockId>& id : new_ids) {
    if (id && !profile[*id].is_lock()) id.reset();
  }
  renumber(profile, new_ids);
}

void rank_locks(Profile& profile) {
  rank_locks(profile, std::vector<bool>(profile.locks.size(), true));
}

void rank_threads(Profile& profile) {
  const auto has_waited = [](std::size_t, const Thread& thread) {
    return thread.waits > 0 || thread.wait > Nanoseconds{};
  };
  renumber(profile, rank<ThreadId>(profile.threads, has_waited, &Thread::wait));
}

}  // namespace mutrace
