#include "report/analysis/sums.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace mutrace {
namespace {

void add(Usage& to, const Usage& from) {
  to.acquired += from.acquired;
  to.contended += from.contended;
  to.wait += from.wait;
  to.wait_max = std::max(to.wait_max, from.wait_max);
  to.hold += from.hold;
  to.hold_max = std::max(to.hold_max, from.hold_max);
}

void add(Wakes& to, const Wakes& from) {
  to.signals += from.signals;
  to.broadcasts += from.broadcasts;
  to.unheard += from.unheard;
  to.crowded_waits += from.crowded_waits;
  to.crowded += from.crowded;
  to.crowded_max = std::max(to.crowded_max, from.crowded_max);
}

void add(Waiter& to, const Waiter& from) {
  to.count += from.count;
  to.wait += from.wait;
}

void add(ThreadWaits& to, const ThreadWaits& from) {
  to.count += from.count;
  to.contended += from.contended;
  to.timeouts += from.timeouts;
  to.wait += from.wait;
  to.wait_max = std::max(to.wait_max, from.wait_max);
}

void add(Holder& to, const Holder& from) {
  to.count += from.count;
  to.wait += from.wait;
  const double weight = share_of(from.wait, to.wait);
  to.mean_hold = scaled(to.mean_hold, 1 - weight) + scaled(from.mean_hold, weight);
}

void add(Trier& to, const Trier& from) {
  to.failed += from.failed;
  to.succeeded += from.succeeded;
}

void add(Link& to, const Link& from) { to.wait += from.wait; }
void add(Misuse& to, const Misuse& from) { to.count += from.count; }

template <typename T, typename Key, typename Weight>
void combine(std::vector<T>& items, Key key, Weight weight) {
  if (items.size() < 2) return;
  std::ranges::stable_sort(items, {}, key);
  std::vector<T> combined;
  for (const T& item : items) {
    if (!combined.empty() && std::invoke(key, combined.back()) == std::invoke(key, item)) {
      add(combined.back(), item);
    } else {
      combined.push_back(item);
    }
  }
  std::ranges::stable_sort(combined, std::greater{}, weight);
  items = std::move(combined);
}

}  // namespace

void add(Lock& to, const Lock& from) {
  to.id = std::min(to.id, from.id);
  to.real_time_use |= from.real_time_use;
  to.normal_use |= from.normal_use;
  to.instances += from.instances;
  to.destroyed += from.destroyed;
  add(to.exclusive, from.exclusive);
  add(to.shared, from.shared);
  to.owner_changes += from.owner_changes;
  to.failed_tries += from.failed_tries;
  to.timeouts += from.timeouts;
  to.open_waits += from.open_waits;
  to.open_holds += from.open_holds;
  to.wall_estimated |= from.wall_estimated;
  to.hold_estimated |= from.hold_estimated;
  to.waits.add(from.waits);
  to.holds.add(from.holds);
  for (const auto& [step, wait] : from.over_time) to.over_time[step] += wait;
  add(to.wakes, from.wakes);
  append(to.waiters, from.waiters);
  append(to.waits_by_thread, from.waits_by_thread);
  append(to.holders, from.holders);
  append(to.triers, from.triers);
  append(to.holders_waited_for, from.holders_waited_for);
  append(to.misuse, from.misuse);
}

void combine_lists(Lock& lock) {
  const auto thread_key = [](const ThreadWaits& w) {
    return std::tuple(w.thread, w.stack, w.shared);
  };
  const auto holder_key = [](const Holder& h) { return std::pair(h.acquired_at, h.stack); };
  const auto misuse_key = [](const Misuse& m) { return std::pair(m.kind, m.stack); };
  combine(lock.waiters, &Waiter::stack, &Waiter::wait);
  combine(lock.waits_by_thread, thread_key, &ThreadWaits::wait);
  combine(lock.holders, holder_key, &Holder::wait);
  combine(lock.triers, &Trier::stack, &Trier::failed);
  combine(lock.holders_waited_for, &Link::lock, &Link::wait);
  combine(lock.misuse, misuse_key, &Misuse::count);
}

void renumber_locks(Profile& profile, std::span<const std::optional<LockId>> new_ids) {
  const auto is_dropped = [&](const auto& item) {
    const std::optional<LockId> id = new_ids[position(item.lock)];
    return !id || !profile[*id].is_lock();
  };
  const auto move = [&](auto& item) {
    item.lock = new_ids[position(item.lock)].value_or(LockId{});
  };
  const auto renumber = [&](auto& items) {
    std::erase_if(items, is_dropped);
    std::ranges::for_each(items, move);
  };
  renumber(profile.open_waits);
  renumber(profile.open_holds);
  renumber(profile.events);
  for (Lock& lock : profile.locks) renumber(lock.holders_waited_for);
  std::erase_if(profile.deadlocks, [&](const Deadlock& deadlock) {
    return std::ranges::any_of(deadlock.steps, [&](const Deadlock::Step& step) {
      return is_dropped(step.wait) || is_dropped(step.obstacle);
    });
  });
  for (Deadlock& deadlock : profile.deadlocks) {
    for (Deadlock::Step& step : deadlock.steps) {
      move(step.wait);
      move(step.obstacle);
    }
  }
}

void rank_locks(Profile& profile, const std::vector<bool>& kept) {
  std::vector<Lock> old = std::exchange(profile.locks, {});
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (kept[i]) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater{}, [&](auto i) { return importance(old[i]); });
  std::vector<std::optional<LockId>> new_ids(old.size());
  for (const std::size_t i : order) {
    new_ids[i] = static_cast<LockId>(profile.locks.size());
    profile.locks.push_back(std::move(old[i]));
  }
  renumber_locks(profile, new_ids);
}

void rank_threads(Profile& profile) {
  std::vector<Thread> old = std::exchange(profile.threads, {});
  std::vector<std::size_t> order(old.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](auto i) { return old[i].wait; });
  std::vector<std::optional<ThreadId>> new_ids(old.size());
  for (const std::size_t i : order) {
    if (old[i].waits == 0 && old[i].wait == Nanoseconds{}) continue;
    new_ids[i] = static_cast<ThreadId>(profile.threads.size());
    profile.threads.push_back(std::move(old[i]));
  }
  for (Lock& lock : profile.locks) {
    std::erase_if(lock.waits_by_thread,
                  [&](const ThreadWaits& waits) { return !new_ids[position(waits.thread)]; });
    for (ThreadWaits& waits : lock.waits_by_thread)
      waits.thread = new_ids[position(waits.thread)].value_or(ThreadId{});
  }
}

}  // namespace mutrace
