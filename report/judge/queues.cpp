#include "report/judge/report.hpp"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>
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
  // That is the sleep that timed out, or is still going on.
  std::erase_if(all.holders, [](const Holder& waker) {
    return waker.stack == StackId::unknown && waker.acquired_at == StackId::unknown;
  });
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
  std::map<StackId, std::size_t> vertices;
  const auto vertex = [&](StackId stack) {
    return vertices.try_emplace(stack, vertices.size()).first->second;
  };
  boost::adjacency_list<> wakers;
  for (const Slept& part : parts)
    add_edge(vertex(part.woken.stack), vertex(part.woken.waker_slept_at), wakers);
  std::vector<std::size_t> circle(vertices.size());
  boost::strong_components(wakers, circle.data());
  std::erase_if(parts, [&](const Slept& part) {
    return circle[vertex(part.woken.stack)] != circle[vertex(part.woken.waker_slept_at)];
  });
  return parts;
}

std::string sleeping_line(const Code& code, StackId stack) {
  const Stack frames = code.best_frames(stack);
  return frames.empty() ? "" : code[frames[0]].file + " " + label_of(code[frames[0]]);
}

using SleepAt = std::pair<SleepId, StackId>;

/// In the JVM all sleep is at one line, and the stacks beyond it may have no names. So the threads
/// tell more: those that sleep at both stacks are peers, and one that hands out work is not, though
/// it has once slept there for a moment.
class JavaPeers {
 public:
  explicit JavaPeers(const Sleep& row) {
    for (const ThreadSleeps& part : row.sleeps_by_thread) {
      by_stack_[part.stack].threads.insert(part.tid);
      by_stack_[part.stack].wait += part.wait;
    }
  }

  /// Returns whether they may be peers. If they surely are, the two stacks are made one.
  bool judge(Woken& woken) {
    const std::set<std::int32_t>& sleepers = by_stack_[woken.stack].threads;
    const AtStack& wakers = by_stack_[woken.waker_slept_at];
    if (sleepers.size() < 2 || std::ranges::none_of(wakers.threads, [&](std::int32_t tid) {
          return sleepers.contains(tid);
        }))
      return wakers.wait > woken.wait / 10;
    woken.waker_slept_at = woken.stack;
    return true;
  }

 private:
  struct AtStack {
    std::set<std::int32_t> threads;
    Nanoseconds wait{};
  };
  std::map<StackId, AtStack> by_stack_;
};

/// Peers go by the line that they sleep at: RocksDB, for one, gives each writer a condition
/// variable.
std::map<SleepAt, Nanoseconds> woken_by_peers(const Profile& profile) {
  std::map<std::string, std::vector<Slept>> by_line;
  for (std::size_t i = 0; i < profile.sleeps.size(); ++i) {
    JavaPeers in_java(profile.sleeps[i]);
    for (Woken woken : profile.sleeps[i].woken_by) {
      const std::string line = sleeping_line(profile, woken.stack);
      if (!line.empty() && line == sleeping_line(profile, woken.waker_slept_at) &&
          (runtime_of(profile[profile.best_frames(woken.stack)[0]]) != kJvm ||
           in_java.judge(woken)))
        by_line[line].push_back({static_cast<SleepId>(i), woken});
    }
  }
  std::map<SleepAt, Nanoseconds> sums;
  for (const auto& [line, parts] : by_line) {
    for (const auto& [row, woken] : on_circles(parts)) sums[{row, woken.stack}] += woken.wait;
  }
  return sums;
}

/// Weighs the evidence on the sleep at each stack of one row.
class Evidence {
 public:
  using Doubt = Queue::Doubt;
  struct Suspicion {
    Doubt doubt{};
    Nanoseconds time{};
  };

  Evidence(const Profile& profile, const Sleep& row) : profile_(profile), row_(row) {
    for (const ThreadSleeps& part : row.sleeps_by_thread) {
      add(by_stack_[part.stack].sum, part);
      ++by_stack_[part.stack].threads;
      by_stack_[part.stack].lives += part.life;
    }
    for (const Holder& waker : row.wakers) {
      if (speaks_of_locking(profile, waker.stack, Side::waker)) ended_by_unlocks_ += waker.wait;
    }
  }

  /// No time if it is idle. `by_peers` is the part that they have ended.
  Suspicion on(const Waiter& waiter, Nanoseconds by_peers) {
    const Judgement judgement = judge_sleep(profile_, row_, waiter.stack);
    const Purpose purpose = judgement.purpose;
    if (purpose == Purpose::rendezvous || row_.kind == Kind::barrier || is_in_go(waiter.stack))
      return {};
    if (row_.kind == Kind::call) return on_call(waiter, purpose);
    const auto& [sum, threads, lives] = by_stack_[waiter.stack];
    const Nanoseconds whole = waiter.unranked();
    const bool is_named = speaks_of_locking(profile_, waiter.stack, Side::sleeper);
    const bool is_lone_timer = threads == 1 && sum.woken <= 1 && sum.timeouts > 2 && !is_named;
    if (row_.is_unclear) return {Doubt::unclear, is_lone_timer ? Nanoseconds{} : whole};

    // Samples show no wakes, which alone tell these locks from a latch or a signal.
    if (row_.is_sampled() &&
        (judgement.implementation == implementation::kJavaLock
             ? threads > 1
             : row_.kind == Kind::semaphore && is_called_by_script(waiter.stack)))
      return {Doubt::like_lock, whole};
    by_peers = less(std::min(by_peers, waiter.wait), waiter.ranked);
    // Where each thread sleeps on an object of its own, some may be idle at the same stack.
    Nanoseconds like_lock = less(std::min(waiter.like_taker, waiter.wait), waiter.ranked);
    if (is_named || (like_lock * 2 > whole && row_.kind != Kind::semaphore)) like_lock = whole;
    if (purpose == Purpose::unclear && waiter.ranked == Nanoseconds{} && sum.woken > sum.timeouts)
      like_lock = std::max(like_lock, std::min(whole, ended_by_unlocks_));
    const Nanoseconds time = std::max(by_peers, like_lock);
    ended_by_unlocks_ = less(ended_by_unlocks_, time);
    return {by_peers * 2 >= like_lock ? Doubt::peers : Doubt::like_lock, time};
  }

 private:
  Suspicion on_call(const Waiter& waiter, Purpose purpose) {
    const Nanoseconds whole = waiter.unranked();
    if (row_.implementation == implementation::kKernel) return {Doubt::kernel, whole};
    if (row_.implementation == implementation::kSysvSemaphore) return {Doubt::unclear, whole};
    // An atomic's wait, for one, yields a few times before it sleeps. On a busy CPU that takes
    // long.
    const bool yields_for_good =
        row_.implementation == implementation::kYield && purpose != Purpose::sleep;
    // Samples do not tell what comes between the sleeps, but a timer is one thread's.
    constexpr int kTellingPart = 10;
    const bool is_in_doubt = yields_for_good ||
                             (row_.is_sampled() && by_stack_[waiter.stack].threads > 1) ||
                             waiter.like_taker > waiter.wait / kTellingPart ||
                             speaks_of_locking(profile_, waiter.stack, Side::sleeper);
    return {is_lone_poller(waiter) ? Doubt::lone_poller : Doubt::retries,
            is_in_doubt ? whole : Nanoseconds{}};
  }

  /// Such as a maintainer that sleeps longer while it finds nothing to do.
  bool is_lone_poller(const Waiter& waiter) {
    constexpr double kNearlyAll = 0.75;
    const auto& [sum, threads, lives] = by_stack_[waiter.stack];
    return row_.implementation == implementation::kTimer && threads == 1 &&
           share_of(sum.wait, lives) > kNearlyAll &&
           profile_.without_libraries(waiter.stack).size() == 1;
  }

  /// Python's conditions and queues are made of its locks too, but in its own library.
  [[nodiscard]] bool is_called_by_script(StackId stack) const {
    const auto first = std::ranges::find_if(
        profile_[stack], [&](FrameId id) { return profile_[id].is_generated(); });
    return first != profile_[stack].end() && profile_[*first].role != Frame::Role::library;
  }

  /// Its threads sleep only when no goroutine can run, which is all that we can see of it.
  [[nodiscard]] bool is_in_go(StackId stack) const {
    return row_.implementation != implementation::kKernel && !profile_[stack].empty() &&
           std::ranges::any_of(profile_.modules, [&](const Module& module) {
             return module.is_go && module.path == profile_[profile_[stack][0]].module;
           });
  }

  struct AtStack {
    ThreadSleeps sum;
    std::size_t threads = 0;
    Nanoseconds lives{};
  };

  const Profile& profile_;
  const Sleep& row_;
  std::map<StackId, AtStack> by_stack_;
  Nanoseconds ended_by_unlocks_{};
};

}  // namespace

std::vector<Queue> find_queues(const Profile& profile) {
  std::map<SleepAt, Nanoseconds> by_peers = woken_by_peers(profile);
  // What is known only by its object goes by that, and the rest by its line.
  std::map<std::string, std::map<Queue::Doubt, std::vector<Slept>>> alike;
  for (std::size_t i = 0; i < profile.sleeps.size(); ++i) {
    const auto id = static_cast<SleepId>(i);
    Evidence evidence(profile, profile[id]);
    for (const Waiter& waiter : profile[id].waiters) {
      const auto [doubt, time] = evidence.on(waiter, by_peers[{id, waiter.stack}]);
      if (time == Nanoseconds{}) continue;
      const bool goes_by_row = doubt == Queue::Doubt::unclear || doubt == Queue::Doubt::kernel;
      alike[goes_by_row ? std::to_string(i) : " " + sleeping_line(profile, waiter.stack)][doubt]
          .push_back({id, {waiter.stack, {}, waiter.count, time}});
    }
  }
  std::vector<Queue> queues;
  for (const auto& [key, by_doubt] : alike) {
    std::vector<Slept> parts;
    for (const auto& [doubt, more] : by_doubt) add(parts, more);
    queues.push_back(queue_of(by_doubt.begin()->first, parts, profile));
  }
  std::ranges::stable_sort(queues, std::greater{}, &Queue::wait);
  return queues;
}

void list_queues(Report& report, std::vector<Queue> queues) {
  const auto poller = std::ranges::find(queues, Queue::Doubt::lone_poller, &Queue::doubt);
  if (poller != queues.end() && could_matter(poller->wait, report)) report.lone_poller = *poller;
  // Any run takes a few page faults, and one sample of those may stand for much of a short one.
  std::erase_if(queues, [](const Queue& queue) {
    return queue.doubt == Queue::Doubt::lone_poller ||
           (queue.doubt == Queue::Doubt::kernel && queue.wait < std::chrono::milliseconds(20));
  });
  // Many small ones can matter together.
  if (!could_matter(total_wait(queues), report)) return;
  const Nanoseconds slight = queues[0].wait / 20;
  for (Queue& queue : queues) {
    if (queue.wait < slight && !could_matter(queue.wait, report)) continue;
    Finding& finding = report.findings.emplace_back(Finding{
        Queue::kFindings.at(position(queue.doubt)),
        {{"wait_ns", queue.wait}, {"slept_in", line_of(report, queue.sleepers[0].frames)}}});
    for (const SleepId id : queue.rows) {
      finding.locks.push_back(static_cast<LockId>(report.locks.size() + position(id)));
      finding.lock_names.push_back(report[id].name);
    }
    report.queues.push_back(std::move(queue));
  }
}

}  // namespace mutrace
