#include "report/analysis/promotion.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/function_names.hpp"
#include "report/analysis/known_frames.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/wall_time.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

constexpr double kAboutAll = 0.95;

void drop_what_is_unknown(Lock& lock) {
  lock.hold_unknown = lock.holds.bins().empty();
  lock.locked_unknown = lock.kind != Kind::semaphore_lock || lock.wait_estimated;
  if (lock.locked_unknown) lock.exclusive.acquired = 0;
  lock.wakes = {};
  lock.woken_by.clear();
  lock.is_unclear = false;
}

/// A stripped interpreter has no frame that names its GIL, but exports the structure around it.
bool is_python_gil(const Lock& sleeper) {
  return sleeper.kind == Kind::condition && sleeper.naming == Lock::Naming::variable &&
         sleeper.name.substr(0, sleeper.name.find_first_of("+.")) == "_PyRuntime";
}

bool is_named_by(std::string_view patterns, const Lock& sleeper) {
  for (std::string_view rest = patterns; !rest.empty();) {
    if (const std::string_view name = take_pattern(rest);
        name == sleeper.name || name == without_indices(sleeper.name))
      return true;
  }
  return matches(patterns, sleeper.name);
}

bool sleeps_in(std::string_view patterns, const Profile& profile, StackId stack) {
  return !patterns.empty() && std::ranges::any_of(profile[stack], [&](FrameId frame) {
    return matches(patterns, profile[frame]);
  });
}

/// A waker is blamed for the whole row, so of a part only a known lock's own frames tell the
/// holders.
void keep_holders_of_part(const Profile& profile, Lock& lock, bool is_whole) {
  std::erase_if(lock.holders, [&](const Holder& holder) {
    return !is_whole && std::ranges::none_of(profile[holder.stack], [&](FrameId frame) {
      return is_part_of(profile[frame], lock.implementation);
    });
  });
  if (lock.holders.empty()) lock.holders.emplace_back();
  apportion(lock.holders, &Holder::wait, lock.wait());
}

/// Takes the sleep at `stacks` that is not ranked yet.
Lock take_part(const Profile& profile, Lock& sleeper, const std::set<StackId>& stacks,
               const Judgement& judgement) {
  sleeper.paths.clear();
  Lock lock = sleeper;
  lock.kind = sleeper.kind == Kind::condition   ? Kind::condition_lock
              : sleeper.kind == Kind::semaphore ? Kind::semaphore_lock
                                                : Kind::futex_lock;
  lock.implementation = judgement.implementation;
  if (!judgement.name.empty()) {
    lock.name = judgement.name;
    lock.naming = Lock::Naming::given;
    lock.instances = 1;
    lock.members.clear();
  }
  lock.waiters.clear();
  std::map<StackId, double> shares;
  for (Waiter& waiter : sleeper.waiters) {
    if (!stacks.contains(waiter.stack)) continue;
    shares[waiter.stack] = share_of(waiter.unranked(), waiter.wait);
    lock.waiters.push_back({waiter.stack, waiter.count, waiter.unranked()});
    waiter.ranked = waiter.wait;
  }
  lock.exclusive.wait = total_wait(lock.waiters);
  const double share = share_of(lock.wait(), sleeper.wait());
  keep_holders_of_part(profile, lock, share >= kAboutAll);
  if (lock.wait() == sleeper.wait()) return lock;

  std::erase_if(lock.sleeps_by_thread,
                [&](const auto& part) { return !stacks.contains(part.stack); });
  lock.exclusive = {.acquired = lock.exclusive.acquired, .wait = lock.exclusive.wait};
  lock.timeouts = lock.open_waits = 0;
  for (ThreadSleeps& part : lock.sleeps_by_thread) {
    part.wait =
        less(scaled(part.wait, shares[part.stack]), Nanoseconds(shares[part.stack] < 1 ? 1 : 0));
    lock.exclusive.contended += part.woken;
    lock.exclusive.wait_max = std::max(lock.exclusive.wait_max, part.wait_max);
    lock.timeouts += part.timeouts;
    lock.open_waits += less(part.count, part.woken + part.timeouts);
  }
  lock.waits = {};
  lock.inside.clear();
  lock.inside_samples = 0;
  lock.members.clear();
  for (auto& [step, wait] : lock.over_time) wait = scaled(wait, share);
  lock.wall = std::min(lock.wall, lock.wait());
  lock.wall_estimated = true;
  return lock;
}

class Promoter {
 public:
  Promoter(Profile& profile, std::string_view patterns)
      : profile_(profile), patterns_(patterns), first_new_(profile.locks.size()) {}

  std::vector<Promotion> promote() && {
    for (std::size_t i = 0; i < first_new_; ++i) {
      if (!profile_.locks[i].is_lock() && profile_.locks[i].kind != Kind::barrier)
        consider(static_cast<LockId>(i));
    }
    std::vector<LockId> added;
    for (std::size_t i = first_new_; i < profile_.locks.size(); ++i)
      added.push_back(static_cast<LockId>(i));
    count_as_contention(profile_, added);
    if (!added.empty()) move_references();
    return std::move(promotions_);
  }

 private:
  void consider(LockId id) {
    Lock& sleeper = profile_[id];
    const bool is_named = is_named_by(patterns_, sleeper);
    Judgement known = is_python_gil(sleeper) ? python_gil() : Judgement{};
    std::set<StackId> stacks;
    for (const Waiter& waiter : sleeper.waiters) {
      if (waiter.unranked() == Nanoseconds{}) continue;
      // The futexes have been judged, with more to go by.
      const Judgement judgement =
          sleeper.kind != Kind::futex ? judge_sleep(profile_, waiter.stack) : Judgement{};
      if (judgement.purpose == Purpose::lock) known = judgement;
      if (judgement.purpose == Purpose::lock || is_python_gil(sleeper) || is_named ||
          sleeps_in(patterns_, profile_, waiter.stack))
        stacks.insert(waiter.stack);
    }
    if (stacks.empty()) return;
    Lock part = take_part(profile_, sleeper, stacks, known);
    const bool is_whole = share_of(part.wait(), sleeper.wait()) >= kAboutAll;
    const LockId lock = add_row(std::move(part), !known.name.empty());
    promotions_.push_back({id, lock, is_whole});
    for (const StackId stack : stacks) moves_[{id, stack}] = lock;
    moves_[{id, std::nullopt}] = lock;
  }

  LockId add_row(Lock part, bool goes_by_name) {
    for (std::size_t i = first_new_; goes_by_name && i < profile_.locks.size(); ++i) {
      Lock& row = profile_.locks[i];
      if (row.name != part.name) continue;
      const Wall wall = unite({Wall::of(row), Wall::of(part)}, profile_);
      add(row, part);
      row.instances = 1;
      row.wall = wall.time;
      row.wall_estimated = wall.is_estimated;
      return static_cast<LockId>(i);
    }
    for_each_row(profile_, [&](const Lock& row) { part.id = std::max(part.id, row.id + 1); });
    profile_.locks.push_back(std::move(part));
    return static_cast<LockId>(profile_.locks.size() - 1);
  }

  void move_references() {
    const auto move = [&](LockId& lock, std::optional<StackId> stack) {
      if (const auto found = moves_.find({lock, stack}); found != moves_.end())
        lock = found->second;
    };
    for (Pending& wait : profile_.open_waits) move(wait.lock, wait.stack);
    for (Event& event : profile_.events)
      move(event.lock, event.kind == Event::Kind::wait ? std::optional(event.stack) : std::nullopt);
  }

  Profile& profile_;
  std::string_view patterns_;
  std::size_t first_new_;
  std::vector<Promotion> promotions_;
  std::map<std::pair<LockId, std::optional<StackId>>, LockId> moves_;
};

}  // namespace

void count_as_contention(Profile& profile, const std::vector<LockId>& rows) {
  if (rows.empty()) return;
  std::vector<Wall> walls{{profile.wall, profile.wall_estimated}};
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    if (profile.locks[i].is_lock() && !std::ranges::binary_search(rows, static_cast<LockId>(i)))
      add(walls[0].waiting, profile.locks[i].over_time);
  }
  std::map<std::int32_t, std::size_t> threads;
  for (std::size_t i = 0; i < profile.threads.size(); ++i) threads[profile.threads[i].tid] = i;

  for (const LockId id : rows) {
    Lock& lock = profile[id];
    drop_what_is_unknown(lock);
    for (const ThreadSleeps& part : std::exchange(lock.sleeps_by_thread, {})) {
      const auto [known, is_new] = threads.try_emplace(part.tid, profile.threads.size());
      if (is_new) profile.threads.push_back({part.tid, part.name, 1, part.life});
      profile.threads[known->second].wait += part.wait;
      profile.threads[known->second].waits += part.count;
      lock.waits_by_thread.push_back({static_cast<ThreadId>(known->second), part.stack, part.shared,
                                      part.count, part.woken, part.timeouts, part.wait,
                                      part.wait_max});
    }
    combine_lists(lock);
    walls.push_back(Wall::of(lock));
  }
  const Wall wall = unite(walls, profile);
  profile.wall = std::min(wall.time, profile.wait());
  profile.wall_estimated = wall.is_estimated;
}

std::vector<Promotion> promote_sleep(Profile& profile, std::string_view patterns) {
  return Promoter(profile, patterns).promote();
}

void note_unmatched(Profile& profile, std::string_view patterns) {
  profile.unmatched_as_lock.clear();
  while (!patterns.empty()) {
    const std::string_view pattern = take_pattern(patterns);
    const auto is_chosen = [&](const Lock& lock) {
      return lock.kind >= Kind::futex_lock && lock.kind != Kind::barrier &&
             (is_named_by(pattern, lock) ||
              std::ranges::any_of(lock.waiters, [&](const Waiter& waiter) {
                return sleeps_in(pattern, profile, waiter.stack);
              }));
    };
    if (std::ranges::none_of(profile.locks, is_chosen))
      profile.unmatched_as_lock.emplace_back(pattern);
  }
}

}  // namespace mutrace
