#include "report/judge/report.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/model/adding.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

/// Sleep at one stack of one row.
struct Slept {
  SleepId row;
  Woken woken;
};

Queue queue_of(Queue::Doubt doubt, const std::vector<Slept>& parts, const Profile& profile) {
  Part all;
  std::map<SleepId, Nanoseconds> by_row;
  for (const auto& [row, woken] : parts) {
    if (!by_row.contains(row)) add(all.holders, profile[row].wakers);
    by_row[row] += woken.wait;
    all.waiters.push_back({woken.stack, woken.count, woken.wait});
  }
  combine_lists(all);
  Queue queue{doubt,
              {},
              {total_wait(all.waiters), Certainty::exact},
              waiting_places(profile, all),
              holding_places(profile, all)};
  for (const auto& [row, wait] : by_row) queue.rows.push_back(row);
  std::ranges::stable_sort(queue.rows, std::greater{}, [&](SleepId row) { return by_row[row]; });
  if (!queue.rows.empty()) queue.wait.certainty = profile[queue.rows[0]].waiting;
  return queue;
}

/// The stages of a pipeline all sleep in one `pop`, and each is woken by the one before. Peers wake
/// each other in turn, so only the wakes that lie on a circle of stacks count.
std::vector<Slept> on_circles(std::vector<Slept> parts) {
  std::map<StackId, std::set<StackId>> wakers;
  for (const Slept& part : parts) wakers[part.woken.stack].insert(part.woken.waker_slept_at);
  std::map<StackId, std::set<StackId>> behind;
  std::erase_if(parts, [&](const Slept& part) {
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
std::map<std::string, std::vector<Slept>> woken_by_their_like(const Profile& profile) {
  const auto line_of = [&](StackId stack) {
    const Stack frames = profile.best_frames(stack);
    return frames.empty() ? "" : profile[frames[0]].file + " " + label_of(profile[frames[0]]);
  };
  std::map<std::string, std::vector<Slept>> by_line;
  for (std::size_t i = 0; i < profile.sleeps.size(); ++i) {
    const Sleep& row = profile.sleeps[i];
    if (row.is_unclear) continue;
    std::map<StackId, Nanoseconds> unranked;
    for (const Waiter& waiter : row.waiters) unranked[waiter.stack] = waiter.unranked();
    for (Woken woken : row.woken_by) {
      woken.wait = std::min(woken.wait, unranked[woken.stack]);
      const std::string line = line_of(woken.stack);
      if (woken.wait > Nanoseconds{} && !line.empty() && line == line_of(woken.waker_slept_at) &&
          judge_sleep(profile, row, woken.stack).purpose != Purpose::rendezvous) {
        by_line[line].push_back({static_cast<SleepId>(i), woken});
      }
    }
  }
  return by_line;
}

/// Whether so much waiting could hold a run back.
bool could_matter(Nanoseconds wait, const Profile& profile) {
  constexpr double kLeastShare = 0.01;
  return wait >= std::chrono::milliseconds(1) && share_of(wait, profile.runtime) >= kLeastShare;
}

}  // namespace

std::vector<Queue> find_queues(const Profile& profile) {
  std::vector<Queue> queues;
  for (const auto& [line, parts] : woken_by_their_like(profile))
    queues.push_back(queue_of(Queue::Doubt::peers, on_circles(parts), profile));
  std::erase_if(queues, [&](const Queue& queue) { return !could_matter(queue.wait, profile); });

  // Many small ones can matter together.
  std::vector<Queue> unclear;
  for (std::size_t i = 0; i < profile.sleeps.size(); ++i) {
    std::vector<Slept> parts;
    for (const Waiter& waiter : profile.sleeps[i].waiters) {
      if (profile.sleeps[i].is_unclear && waiter.unranked() > Nanoseconds{})
        parts.push_back(
            {static_cast<SleepId>(i), {waiter.stack, {}, waiter.count, waiter.unranked()}});
    }
    if (!parts.empty()) unclear.push_back(queue_of(Queue::Doubt::unclear, parts, profile));
  }
  if (could_matter(total_wait(unclear), profile)) add(queues, unclear);
  std::ranges::stable_sort(queues, std::greater{}, &Queue::wait);
  return queues;
}

}  // namespace mutrace
