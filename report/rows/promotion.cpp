
#include <algorithm>
#include <map>
#include <set>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

constexpr double kAboutAll = 0.95;

bool is_named_by(std::string_view patterns, const Lock& sleeper) {
  for (std::string_view rest = patterns; !rest.empty();) {
    if (const std::string_view name = take_pattern(rest);
        name == sleeper.name || name == without_indices(sleeper.name))
      return true;
  }
  return matches(patterns, sleeper.name);
}

bool sleeps_in(std::string_view patterns, const Code& code, StackId stack) {
  return !patterns.empty() && std::ranges::any_of(code[stack], [&](FrameId frame) {
    return matches(patterns, code[frame]);
  });
}

/// A waker is blamed for the whole row, so of a part only a known lock's own frames tell the
/// holders.
void keep_holders_of_part(const Code& code, Part& lock, const std::set<StackId>& stacks,
                          bool is_whole) {
  // In shared memory and under generated code, it is known who ended each sleep.
  if (!is_whole && !lock.wakers_by_stack.empty()) {
    // In one process the blame is better than that: it has the hold that made the queue.
    if (lock.process_shared) lock.holders.clear();
    std::set<StackId> wakers;
    for (const Holder& waker : lock.wakers_by_stack) {
      if (!stacks.contains(waker.acquired_at)) continue;
      wakers.insert(waker.stack);
      if (lock.process_shared) lock.holders.push_back({waker.stack, {}, waker.count, waker.wait});
    }
    std::erase_if(lock.holders,
                  [&](const Holder& holder) { return !wakers.contains(holder.stack); });
    is_whole = true;
  }
  lock.wakers_by_stack.clear();
  std::erase_if(lock.holders, [&](const Holder& holder) {
    return !is_whole && std::ranges::none_of(code[holder.stack], [&](FrameId frame) {
      return is_part_of(code[frame], lock.implementation);
    });
  });
  if (lock.holders.empty()) lock.holders.emplace_back();
  apportion(lock.holders, &Holder::wait, lock.wait());
}

using Threads = std::set<std::int32_t>;

/// Those for which `part_of` gives most of their sleep at `stacks`.
Threads threads_at(const Part& sleeper, const std::set<StackId>& stacks, const auto& part_of) {
  std::map<std::int32_t, ThreadSleeps> sums;
  for (const ThreadSleeps& part : sleeper.sleeps_by_thread) {
    if (stacks.contains(part.stack)) add(sums[part.tid], part);
  }
  Threads threads;
  for (const auto& [tid, sum] : sums) {
    if (part_of(tid, sum) * 2 > sum.wait) threads.insert(tid);
  }
  return threads;
}

/// Where each thread sleeps on an object of its own, as in Java, the waiters for a lock and the
/// workers of an idle pool have the same stacks. Empty if no threads wake each other there.
Threads peers_at(const Code& code, const Part& sleeper, const std::set<StackId>& stacks) {
  std::map<std::int32_t, Nanoseconds> by_peers;
  for (const Woken& woken :
       sleeper.instances > 1 ? std::span(sleeper.woken_by) : std::span<const Woken>()) {
    if (stacks.contains(woken.stack) && line_of(code, code.best_frames(woken.stack)) ==
                                            line_of(code, code.best_frames(woken.waker_slept_at)))
      by_peers[woken.tid] += woken.wait;
  }
  return threads_at(sleeper, stacks,
                    [&](std::int32_t tid, const ThreadSleeps& /*sum*/) { return by_peers[tid]; });
}

/// The threads for most of whose sleep there the wakes went round, as a lock's do.
Threads takers_at(const Part& sleeper, const std::set<StackId>& stacks) {
  const Threads threads =
      threads_at(sleeper, stacks,
                 [](std::int32_t /*tid*/, const ThreadSleeps& sum) { return sum.like_taker; });
  return threads.size() >= kFewestInARound ? threads : Threads{};
}

/// Takes the sleep at `stacks` that is not ranked yet: that of the `threads`, if any are given.
Part take_part(const Code& code, Part& sleeper, const std::set<StackId>& stacks,
               const Threads& threads, const Judgement& judgement) {
  sleeper.paths.clear();
  Part lock = sleeper;
  lock.is_new_lock = true;
  lock.former_names.clear();
  lock.kind = sleeper.kind == Kind::condition                            ? Kind::condition_lock
              : sleeper.kind == Kind::semaphore                          ? Kind::semaphore_lock
              : sleeper.implementation == implementation::kSysvSemaphore ? Kind::sysv_lock
              : sleeper.kind == Kind::call                               ? Kind::call_lock
                                                                         : Kind::futex_lock;
  lock.implementation = judgement.implementation;
  if (!judgement.name.empty()) {
    lock.name = judgement.name;
    lock.naming = Lock::Naming::given;
    lock.instances = 1;
    lock.members.clear();
    if (!lock.shared_id.empty()) lock.shared_id = lock.name;
  }
  if (judgement.is_per_thread) {
    // These are about the object that the thread sleeps on, whatever it waits for.
    lock.address = 0;
    lock.counting = Certainty::unknown;
    if (!judgement.name.empty()) lock.origin = {};
  }
  lock.waiters.clear();
  if (!threads.empty())
    std::erase_if(lock.sleeps_by_thread,
                  [&](const auto& part) { return !threads.contains(part.tid); });
  std::map<StackId, double> shares;
  for (Waiter& waiter : sleeper.waiters) {
    if (!stacks.contains(waiter.stack)) continue;
    Waiter chosen = threads.empty() ? waiter : Waiter{waiter.stack};
    for (const ThreadSleeps& part : lock.sleeps_by_thread) {
      if (!threads.empty() && part.stack == waiter.stack)
        add(chosen, {part.stack, part.count, part.wait});
    }
    const Nanoseconds taken = less(std::min(chosen.wait, waiter.wait), waiter.ranked);
    shares[waiter.stack] = share_of(taken, chosen.wait);
    if (taken > Nanoseconds{}) lock.waiters.push_back({waiter.stack, chosen.count, taken});
    waiter.ranked += taken;
  }
  lock.exclusive.wait = total_wait(lock.waiters);
  const double share = share_of(lock.wait(), sleeper.wait());
  keep_holders_of_part(code, lock, stacks, share >= kAboutAll);
  for (HoldingThread& holder : lock.holding_threads) holder.wait = scaled(holder.wait, share);
  if (share < kAboutAll || judgement.is_per_thread) lock.kept_waiting.clear();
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
  if (share < kAboutAll) {
    lock.samples.clear();
    lock.groups.clear();
  }
  lock.wall.cap(lock.wait());
  lock.wall.doubt();
  return lock;
}

/// The part of a row's sleep that is for one lock.
struct Choice {
  std::set<StackId> stacks;
  Threads threads;
  Judgement judgement;
};

/// Known locks come first, then what the user has named, then what the threads have shown.
std::vector<Choice> locks_in(const Code& code, const Part& sleeper, std::string_view patterns) {
  const bool is_named = is_named_by(patterns, sleeper);
  std::vector<Choice> known;
  Choice named;
  std::vector<Choice> shown;
  std::optional<std::set<StackId>> unlocked;
  const auto is_ended_by_unlocks = [&](StackId stack) {
    if (!unlocked) unlocked = sleep_ended_by_unlocks(code, sleeper);
    return unlocked->contains(stack);
  };
  for (const Waiter& waiter : sleeper.waiters) {
    if (waiter.unranked() == Nanoseconds{}) continue;
    // The futexes have been judged, with more to go by.
    const Judgement judgement =
        sleeper.kind < Kind::futex ? judge_sleep(code, sleeper, waiter.stack) : Judgement{};
    const auto add_to = [&](std::vector<Choice>& choices) {
      const auto same = std::ranges::find_if(
          choices, [&](const Choice& each) { return each.judgement.name == judgement.name; });
      (same != choices.end() ? *same : choices.emplace_back(Choice{.judgement = judgement}))
          .stacks.insert(waiter.stack);
    };
    const bool is_javas = judgement.implementation == implementation::kJavaLock;
    const bool is_chosen = is_named || sleeps_in(patterns, code, waiter.stack);
    if (judgement.purpose == Purpose::lock ||
        (is_javas && (is_chosen || is_ended_by_unlocks(waiter.stack)))) {
      add_to(known);
    } else if (is_chosen) {
      named.stacks.insert(waiter.stack);
    } else if (judgement.purpose == Purpose::lock_or_event && !is_javas) {
      add_to(shown);
    }
  }
  if (!known.empty()) {
    known[0].stacks.merge(named.stacks);
    return known;
  }
  if (!named.stacks.empty()) return {{named.stacks, peers_at(code, sleeper, named.stacks), {}}};
  std::set<StackId> all;
  for (const Choice& choice : shown) all.insert(choice.stacks.begin(), choice.stacks.end());
  const Threads takers = takers_at(sleeper, all);
  for (Choice& choice : shown) choice.threads = takers;
  return takers.empty() ? known : shown;
}

void note_unmatched(Parts& parts, std::string_view patterns) {
  while (!patterns.empty()) {
    const std::string_view pattern = take_pattern(patterns);
    const auto is_chosen = [&](const Lock& lock) {
      return lock.kind >= Kind::futex_lock && lock.kind != Kind::barrier &&
             (is_named_by(pattern, lock) ||
              std::ranges::any_of(lock.waiters, [&](const Waiter& waiter) {
                return sleeps_in(pattern, parts, waiter.stack);
              }));
    };
    if (std::ranges::none_of(parts.rows, is_chosen)) parts.unmatched_as_lock.emplace_back(pattern);
  }
}

}  // namespace

void count_new_locks(Parts& parts) {
  std::vector<Wall> walls{{parts.wall}};
  std::map<std::int32_t, std::size_t> threads;
  for (std::size_t i = 0; i < parts.threads.size(); ++i) threads[parts.threads[i].tid] = i;
  for (Part& lock : parts.rows) {
    if (lock.is_lock() && !lock.is_new_lock) add(walls[0].waiting, lock.over_time);
    if (!std::exchange(lock.is_new_lock, false)) continue;
    is_unknown(lock.holding) |= lock.holds.bins().empty();
    is_unknown(lock.counting) |= lock.kind != Kind::semaphore_lock || lock.is_sampled();
    if (!lock.acquired().is_known()) lock.exclusive.acquired = 0;
    for (const ThreadSleeps& part : std::exchange<Waking>(lock, {}).sleeps_by_thread) {
      const auto [known, is_new] = threads.try_emplace(part.tid, parts.threads.size());
      if (is_new) parts.threads.push_back({part.tid, part.name, 1, part.life});
      parts.threads[known->second].wait += part.wait;
      parts.threads[known->second].waits += part.count;
      lock.waits_by_thread.push_back({static_cast<ThreadId>(known->second), part.stack, part.shared,
                                      part.count, part.woken, part.timeouts, part.wait,
                                      part.wait_max});
    }
    combine_lists(lock);
    walls.push_back({lock.wall, lock.over_time});
  }
  if (walls.size() == 1) return;
  parts.wall = unite(walls, parts);
  parts.wall.cap(waiting_in(parts.rows));
}

void promote_sleep(Parts& parts, std::string_view patterns) {
  std::uint64_t last_id = 0;
  for_each_row(parts.rows, [&](const Row& row) { last_id = std::max(last_id, row.id); });
  std::map<std::pair<LockId, std::optional<StackId>>, LockId> moves;
  std::set<std::uint64_t> go_by_name;
  std::map<LockId, Threads> only_of;
  for (std::size_t i = 0, end = parts.rows.size(); i < end; ++i) {
    if (parts.rows[i].is_lock() || parts.rows[i].kind == Kind::barrier) continue;
    for (const auto& [stacks, threads, known] : locks_in(parts, parts.rows[i], patterns)) {
      Part part = take_part(parts, parts.rows[i], stacks, threads, known);
      if (part.wait() == Nanoseconds{}) continue;
      const auto lock = static_cast<LockId>(parts.rows.size());
      for (const StackId stack : stacks)
        moves[{static_cast<LockId>(i), stack}] = moves[{static_cast<LockId>(i), {}}] = lock;
      if (!threads.empty()) only_of[lock] = threads;
      parts.rows.push_back(std::move(part));
      parts.rows.back().id = ++last_id;
      if (!known.name.empty()) go_by_name.insert(last_id);
    }
  }
  note_unmatched(parts, patterns);
  if (moves.empty()) return;
  const auto move = [&](LockId& lock, std::optional<StackId> stack, std::int32_t tid) {
    const auto found = moves.find({lock, stack});
    if (found != moves.end() &&
        (!only_of.contains(found->second) || only_of[found->second].contains(tid)))
      lock = found->second;
  };
  for (Pending& wait : parts.open_waits) move(wait.lock, wait.stack, wait.tid);
  for (Event& event : parts.events)
    move(event.lock, event.kind == Event::Kind::wait ? std::optional(event.stack) : std::nullopt,
         parts[event.track].tid);
  merge_rows(
      parts, parts.rows,
      [&](const Part& row) { return go_by_name.contains(row.id) ? Keys{row.name} : Keys{}; },
      [](Part& row) {
        row.instances = 1;
        row.paths.clear();
      });
  count_new_locks(parts);
}

}  // namespace mutrace
