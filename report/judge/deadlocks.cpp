#include "report/judge/report.hpp"

#include <algorithm>
#include <map>

namespace mutrace {
namespace {

/// A snapshot of running threads is not of one instant, so a fresh wait may be in a false cycle.
constexpr std::chrono::milliseconds kSettled{10};

/// A mutex that one thread locks and another unlocks is a semaphore: anyone may yet open it.
bool is_passed_between_threads(const Lock& lock) {
  return std::ranges::any_of(
             lock.misuse,
             [](const Misuse& misuse) { return misuse.kind == MisuseKind::unlock_by_other; }) &&
         lock.kind == Kind::mutex && lock.variety == Lock::Variety::plain;
}

using Obstacles = std::map<std::int32_t, std::vector<DeadlockStep>>;

Obstacles find_obstacles(const Profile& profile) {
  std::multimap<std::uint64_t, const Pending*> holds;
  std::map<std::uint64_t, const Pending*> waiting_writers;
  for (const Pending& hold : profile.open_holds) {
    if (!hold.is_abandoned && (!hold.is_sampled || hold.length >= kSettled))
      holds.emplace(hold.address, &hold);
  }
  for (const Pending& wait : profile.open_waits) {
    if (!wait.shared) waiting_writers.emplace(wait.address, &wait);
  }

  Obstacles obstacles;
  for (const Pending& wait : profile.open_waits) {
    const auto paths = paths_of(profile[wait.lock]);
    const Lock& lock = paths[std::min<std::size_t>(wait.path, paths.size() - 1)];
    if (wait.has_deadline || wait.length < kSettled || is_passed_between_threads(lock)) continue;
    std::vector<DeadlockStep>& steps = obstacles[wait.tid];
    for (auto [at, end] = holds.equal_range(wait.address); at != end; ++at) {
      const Pending& hold = *at->second;
      if (hold.lock == wait.lock && !(wait.shared && hold.shared))
        steps.push_back({wait, hold, false});
    }
    const auto writer = waiting_writers.find(wait.address);
    if (steps.empty() && wait.shared && writer != waiting_writers.end() &&
        lock.variety == Lock::Variety::prefers_writers_nonrecursive) {
      steps.push_back({wait, *writer->second, true});
    }
  }
  return obstacles;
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
        thread = path.back().obstacle.tid;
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
  std::ranges::copy_if(profile.open_waits, std::back_inserter(waits), [&](const Pending& wait) {
    return wait.lock == hold.lock && wait.address == hold.address;
  });
  return waits;
}

bool is_abandoned_for_good(const Pending& hold) {
  return hold.is_abandoned && hold.length >= 10 * kSettled;
}

std::vector<Deadlock> find_deadlocks(const Profile& profile) {
  return cycles_among(find_obstacles(profile));
}

void add_open_ends(Profile& profile) {
  // The latest looks at two processes may lie this far apart.
  const Nanoseconds apart = 2 * (std::chrono::milliseconds(250) + profile.sampling.missed);
  for (const auto& [tid, steps] : find_obstacles(profile)) {
    for (const DeadlockStep& step : steps) {
      if (step.obstacle.tid != tid && std::min(step.wait.length, step.obstacle.length) > apart)
        profile.deadlocks.push_back({step});
    }
  }
}

void join_open_ends(std::vector<Deadlock>& deadlocks) {
  Obstacles obstacles;
  std::erase_if(deadlocks, [&](const Deadlock& steps) {
    const bool is_open = steps.size() == 1 && steps[0].obstacle.tid != steps[0].wait.tid;
    if (is_open) obstacles[steps[0].wait.tid].push_back(steps[0]);
    return is_open;
  });
  const auto crosses = [](const DeadlockStep& step) { return step.wait.pid != step.obstacle.pid; };
  for (Deadlock& cycle : cycles_among(std::move(obstacles))) {
    if (std::ranges::any_of(cycle, crosses)) deadlocks.push_back(std::move(cycle));
  }
}

}  // namespace mutrace
