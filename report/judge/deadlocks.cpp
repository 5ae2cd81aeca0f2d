// Who is stuck for good. A lock that is only slow must never be taken for that.

#include "report/judge/report.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

/// A snapshot of running threads is not of one instant, so a fresh wait may be in a false cycle.
constexpr std::chrono::milliseconds kSettled{10};
/// For what only its length shows to be no passing state.
constexpr std::chrono::milliseconds kLasting{400};

/// A mutex that one thread locks and another unlocks is a semaphore: anyone may yet open it.
bool is_passed_between_threads(const Lock& lock) {
  return std::ranges::any_of(
             lock.misuse,
             [](const Misuse& misuse) { return misuse.kind == MisuseKind::unlock_by_other; }) &&
         lock.kind == Kind::mutex && lock.variety == Lock::Variety::plain;
}

const Lock& path_of(const Profile& profile, const Pending& pending) {
  const auto paths = paths_of(profile[pending.lock]);
  return paths[std::min<std::size_t>(pending.path, paths.size() - 1)];
}

bool is_endless(const Profile& profile, const Pending& wait) {
  return (wait.has_deadline ? wait.is_retried && wait.length >= kLasting
                            : wait.length >= kSettled) &&
         !is_passed_between_threads(path_of(profile, wait));
}

bool keeps_out(const Pending& hold, const Pending& wait) {
  return hold.lock == wait.lock && hold.address == wait.address && !(wait.shared && hold.shared);
}

using Obstacles = std::map<std::int32_t, std::vector<DeadlockStep>>;

class ObstacleFinder {
 public:
  explicit ObstacleFinder(const Profile& profile) : profile_(profile) {
    for (const Pending& wait : profile.open_waits) {
      if (!wait.shared) waiting_writers_.emplace(wait.address, &wait);
      if (wait.is_retried) retrying_.insert(wait.tid);
    }
    for (const Pending& hold : profile.open_holds) {
      // A thread that lets go between its tries is backing off.
      const Nanoseconds least = retrying_.contains(hold.tid) ? kLasting
                                : hold.is_sampled            ? kSettled
                                                             : Nanoseconds{};
      if (!hold.is_abandoned && hold.length >= least) holds_.emplace(hold.address, &hold);
    }
    for (const Join& join : profile.joins) joins_.emplace(join.tid, &join);
  }

  Obstacles find() {
    Obstacles obstacles;
    for (const Pending& wait : profile_.open_waits) {
      if (!is_endless(profile_, wait)) continue;
      for (DeadlockStep& step : steps_of(wait)) {
        for (auto join = joins_.find(step.obstacle.tid);
             join != joins_.end() && step.joins.size() < joins_.size();
             join = joins_.find(step.next_thread()))
          step.joins.push_back(*join->second);
        obstacles[wait.tid].push_back(std::move(step));
      }
    }
    return obstacles;
  }

 private:
  std::vector<DeadlockStep> steps_of(const Pending& wait) {
    std::vector<DeadlockStep> steps;
    for (auto [at, end] = holds_.equal_range(wait.address); at != end; ++at) {
      if (keeps_out(*at->second, wait)) steps.push_back({wait, *at->second});
    }
    if (!steps.empty()) return steps;
    const Lock& lock = path_of(profile_, wait);
    const auto writer = waiting_writers_.find(wait.address);
    if (wait.shared && writer != waiting_writers_.end() &&
        lock.variety == Lock::Variety::prefers_writers_nonrecursive)
      return {{wait, *writer->second, true}};
    // The rest name no holder. One waiter for each is enough.
    if (wait.length < kLasting || !guessed_at_.emplace(wait.lock, wait.address).second)
      return steps;
    const bool is_initializer =
        lock.kind == Kind::once || lock.implementation == implementation::kInitializer;
    // Threads let go of the GIL for what may block, and so a holder that is not stuck would run.
    const bool is_gil =
        lock.implementation == implementation::kGil && profile_.sampling.calm >= kLasting;
    const auto consider = [&](const auto& other) {
      if (other.length < kLasting || !(is_gil || (is_initializer && is_inside(other.stack, wait))))
        return;
      steps.push_back({wait,
                       {.tid = other.tid,
                        .thread_name = other.thread_name,
                        .lock = wait.lock,
                        .address = wait.address,
                        .length = std::min(wait.length, other.length),
                        .is_sampled = true,
                        .path = wait.path,
                        .is_likely = true}});
    };
    for (const Pending& other : profile_.open_waits) {
      if (other.lock != wait.lock || other.address != wait.address) consider(other);
    }
    std::ranges::for_each(profile_.joins, consider);
    return steps;
  }

  /// Whether a stack has the line at which `wait` waits for an initializer, and so has got past
  /// that.
  [[nodiscard]] bool is_inside(StackId stack, const Pending& wait) const {
    const Stack waiting = profile_.best_frames(wait.stack);
    return !waiting.empty() && std::ranges::any_of(profile_[stack], [&](FrameId id) {
      const Frame& frame = profile_[id];
      const Frame& call = profile_[waiting[0]];
      return call.line != 0 || call.function.empty() ? line_key(frame) == line_key(call)
                                                     : identity_of(frame) == identity_of(call);
    });
  }

  const Profile& profile_;
  std::multimap<std::uint64_t, const Pending*> holds_;
  std::map<std::uint64_t, const Pending*> waiting_writers_;
  std::map<std::int32_t, const Join*> joins_;
  std::set<std::int32_t> retrying_;
  std::set<std::pair<LockId, std::uint64_t>> guessed_at_;
};

/// Adds to `stuck` the threads that wait for one of them, until there are no more.
void spread(const std::multimap<std::int32_t, std::int32_t>& waiters_by_obstacle,
            std::set<std::int32_t>& stuck) {
  for (std::vector pending(stuck.begin(), stuck.end()); !pending.empty();) {
    auto [at, end] = waiters_by_obstacle.equal_range(pending.back());
    for (pending.pop_back(); at != end; ++at) {
      if (stuck.insert(at->second).second) pending.push_back(at->second);
    }
  }
}

std::multimap<std::int32_t, std::int32_t> joiners_in(const Profile& profile) {
  std::multimap<std::int32_t, std::int32_t> joiners;
  for (const Join& join : profile.joins) joiners.emplace(join.joined, join.tid);
  return joiners;
}

std::vector<Deadlock> cycles_among(Obstacles obstacles) {
  std::vector<Deadlock> deadlocks;
  // A depth-first search that uses up each step as it takes it.
  for (auto& [first, first_steps] : obstacles) {
    std::vector<DeadlockStep> path;
    std::map<std::int32_t, std::size_t> on_path;
    for (std::int32_t thread = first;;) {
      if (const auto again = on_path.find(thread); again != on_path.end()) {
        deadlocks.emplace_back(path.begin() + static_cast<std::ptrdiff_t>(again->second),
                               path.end());
        for (const DeadlockStep& step : deadlocks.back()) obstacles.at(step.wait.tid).clear();
        break;
      }
      const auto next = obstacles.find(thread);
      if (next != obstacles.end() && !next->second.empty()) {
        on_path[thread] = path.size();
        path.push_back(next->second.back());
        next->second.pop_back();
        thread = path.back().next_thread();
      } else if (path.empty()) {
        break;
      } else {
        thread = path.back().wait.tid;
        on_path.erase(thread);
        path.pop_back();
      }
    }
  }
  return deadlocks;
}

}  // namespace

std::vector<Pending> waits_behind(const Profile& profile, const Pending& hold) {
  std::vector<Pending> waits;
  std::ranges::copy_if(profile.open_waits, std::back_inserter(waits),
                       [&](const Pending& wait) { return keeps_out(hold, wait); });
  return waits;
}

void find_hangs(Profile& profile) {
  std::set<std::int32_t> waiting;
  for (const Pending& wait : profile.open_waits) waiting.insert(wait.tid);
  spread(joiners_in(profile), waiting);
  std::erase_if(profile.joins, [&](const Join& join) { return !waiting.contains(join.joined); });
  profile.deadlocks = cycles_among(ObstacleFinder(profile).find());
}

std::optional<Hang> hang_in(const Profile& profile) {
  Hang hang;
  std::set<std::int32_t> told;
  for (const Deadlock& deadlock : profile.deadlocks) {
    for (const DeadlockStep& step : deadlock) {
      told.insert(step.wait.tid);
      for (const Join& join : step.joins) told.insert(join.tid);
    }
  }
  for (const Pending& hold : profile.open_holds) {
    // A program may have another thread unlock what an ended one took, but would do so soon.
    if (!hold.is_abandoned || hold.length < 10 * kSettled ||
        is_passed_between_threads(path_of(profile, hold)) ||
        std::ranges::any_of(hang.abandoned, [&](const Pending& other) {
          return other.lock == hold.lock && other.address == hold.address && other.pid == hold.pid;
        }))
      continue;
    hang.abandoned.push_back(hold);
    for (const Pending& wait : waits_behind(profile, hold)) told.insert(wait.tid);
  }
  const bool has_cause = !profile.deadlocks.empty() || !hang.abandoned.empty();
  hang.is_standstill = !has_cause && profile.sampling.halted >= kLasting &&
                       profile.processes == 1 && !profile.open_waits.empty();
  if (!has_cause && !hang.is_standstill) return std::nullopt;

  std::set<std::int32_t> stuck = told;
  auto waiters = joiners_in(profile);
  for (const auto& [tid, steps] : ObstacleFinder(profile).find()) {
    for (const DeadlockStep& step : steps) {
      if (!step.obstacle.is_likely) waiters.emplace(step.obstacle.tid, tid);
    }
  }
  for (const Pending& wait : profile.open_waits) {
    const auto has_its_lock = [&](const Deadlock& deadlock) {
      return std::ranges::any_of(deadlock, [&](const DeadlockStep& step) {
        return keeps_out(step.obstacle, wait) && step.wait.pid == wait.pid;
      });
    };
    if (hang.is_standstill ||
        (is_endless(profile, wait) && std::ranges::any_of(profile.deadlocks, has_its_lock)))
      stuck.insert(wait.tid);
  }
  spread(waiters, stuck);
  hang.threads = stuck.size();
  const auto is_news = [&](const auto& each) {
    return stuck.contains(each.tid) && told.insert(each.tid).second;
  };
  std::ranges::copy_if(profile.open_waits, std::back_inserter(hang.other_waits), is_news);
  std::ranges::copy_if(profile.joins, std::back_inserter(hang.other_joins), is_news);
  return hang;
}

void judge_hang(Report& report, const Hang& hang) {
  for (const Pending& hold : hang.abandoned) {
    report.findings.push_back({hold.is_inherited ? "held_at_fork" : "owner_ended",
                               {{"threads", std::uint64_t{waits_behind(report, hold).size()}},
                                {"held_by", line_of(report, report.best_frames(hold.stack))}},
                               {hold.lock},
                               {report[hold.lock].name}});
  }
}

void add_open_ends(Profile& profile) {
  // The latest looks at two processes may lie this far apart.
  const Nanoseconds apart = 2 * (std::chrono::milliseconds(250) + profile.sampling.missed);
  for (const auto& [tid, steps] : ObstacleFinder(profile).find()) {
    for (const DeadlockStep& step : steps) {
      if (step.next_thread() != tid && std::min(step.wait.length, step.obstacle.length) > apart)
        profile.deadlocks.push_back({step});
    }
  }
}

void join_open_ends(std::vector<Deadlock>& deadlocks) {
  Obstacles obstacles;
  std::erase_if(deadlocks, [&](const Deadlock& steps) {
    const bool is_open = steps.size() == 1 && steps[0].next_thread() != steps[0].wait.tid;
    if (is_open) obstacles[steps[0].wait.tid].push_back(steps[0]);
    return is_open;
  });
  const auto crosses = [](const DeadlockStep& step) { return step.wait.pid != step.obstacle.pid; };
  for (Deadlock& cycle : cycles_among(std::move(obstacles))) {
    if (std::ranges::any_of(cycle, crosses)) deadlocks.push_back(std::move(cycle));
  }
}

}  // namespace mutrace
