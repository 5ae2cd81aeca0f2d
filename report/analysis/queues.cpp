#include "report/analysis/queues.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/function_names.hpp"
#include "report/analysis/known_frames.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// Sleep at one stack of one row.
struct Part {
  LockId row;
  Woken woken;
};

Queue queue_of(Queue::Doubt doubt, const std::vector<Part>& parts, const Profile& profile,
               const Wrappers& wrappers) {
  Lock all;
  std::map<LockId, Nanoseconds> by_row;
  for (const auto& [row, woken] : parts) {
    if (!by_row.contains(row)) add(all.holders, profile[row].holders);
    by_row[row] += woken.wait;
    all.waiters.push_back({woken.stack, woken.count, woken.wait});
  }
  combine_lists(all);
  Queue queue{doubt,
              {},
              total_wait(all.waiters),
              waiting_places(profile, wrappers, all),
              holding_places(profile, wrappers, all)};
  for (const auto& [row, wait] : by_row) queue.rows.push_back(row);
  std::ranges::stable_sort(queue.rows, std::greater{}, [&](LockId row) { return by_row[row]; });
  return queue;
}

/// The stages of a pipeline all sleep in one `pop`, and each is woken by the one before. Peers wake
/// each other in turn, so only the wakes that lie on a circle of stacks count.
std::vector<Part> on_circles(std::vector<Part> parts) {
  std::map<StackId, std::set<StackId>> wakers;
  for (const Part& part : parts) wakers[part.woken.stack].insert(part.woken.waker_slept_at);
  std::map<StackId, std::set<StackId>> behind;
  std::erase_if(parts, [&](const Part& part) {
    const auto [known, is_new] = behind.try_emplace(part.woken.waker_slept_at);
    for (std::vector pending{part.woken.waker_slept_at}; is_new && !pending.empty();) {
      const StackId stack = pending.back();
      pending.pop_back();
      if (known->second.insert(stack).second)
        pending.insert(pending.end(), wakers[stack].begin(), wakers[stack].end());
    }
    return !known->second.contains(part.woken.stack);
  });
  return parts;
}

/// By the line that they sleep at: RocksDB, for one, gives each writer a condition variable.
std::map<std::string, std::vector<Part>> woken_by_their_like(const Profile& profile,
                                                             const Wrappers& wrappers) {
  const auto line_of = [&](StackId stack) {
    const Stack frames = wrappers.best_frames(stack);
    return frames.empty() ? "" : profile[frames[0]].file + " " + label_of(profile[frames[0]]);
  };
  std::map<std::string, std::vector<Part>> by_line;
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    const Lock& row = profile.locks[i];
    if (row.is_lock() || row.is_unclear) continue;
    std::map<StackId, Nanoseconds> unranked;
    for (const Waiter& waiter : row.waiters) unranked[waiter.stack] = waiter.unranked();
    for (Woken woken : row.woken_by) {
      woken.wait = std::min(woken.wait, unranked[woken.stack]);
      const std::string line = line_of(woken.stack);
      if (woken.wait > Nanoseconds{} && !line.empty() && line == line_of(woken.waker_slept_at) &&
          judge_sleep(profile, woken.stack).purpose != Purpose::rendezvous) {
        by_line[line].push_back({static_cast<LockId>(i), woken});
      }
    }
  }
  return by_line;
}

}  // namespace

bool could_matter(Nanoseconds wait, const Profile& profile) {
  constexpr double kLeastShare = 0.01;
  return wait >= std::chrono::milliseconds(1) && share_of(wait, profile.runtime) >= kLeastShare;
}

std::vector<Queue> find_queues(const Profile& profile, const Wrappers& wrappers) {
  std::vector<Queue> queues;
  for (const auto& [line, parts] : woken_by_their_like(profile, wrappers))
    queues.push_back(queue_of(Queue::Doubt::peers, on_circles(parts), profile, wrappers));
  std::erase_if(queues, [&](const Queue& queue) { return !could_matter(queue.wait, profile); });

  // Many small ones can matter together.
  std::vector<Queue> unclear;
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    std::vector<Part> parts;
    for (const Waiter& waiter : profile.locks[i].waiters) {
      if (profile.locks[i].is_unclear && waiter.unranked() > Nanoseconds{})
        parts.push_back(
            {static_cast<LockId>(i), {waiter.stack, {}, waiter.count, waiter.unranked()}});
    }
    if (!parts.empty())
      unclear.push_back(queue_of(Queue::Doubt::unclear, parts, profile, wrappers));
  }
  if (could_matter(total_wait(unclear), profile)) add(queues, unclear);
  std::ranges::stable_sort(queues, std::greater{}, &Queue::wait);
  return queues;
}

}  // namespace mutrace
