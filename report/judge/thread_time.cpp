// Where the threads' time went. Each part is measured by itself, and they overlap: a thread in a
// wait may be spinning, or have been woken and have no CPU yet. That time belongs to the wait.

#include <algorithm>
#include <map>

#include "report/judge/report.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

/// Waits or sleep, with what tells how much of them their threads were awake for.
struct Spells {
  Nanoseconds time{};
  Nanoseconds spinning{};
  std::uint64_t count = 0;

  void add(const Row& row, Nanoseconds part, bool spins) {
    time += part;
    if (spins) {
      spinning += part;
    } else {
      count += scaled(Nanoseconds(row.wait_count().value), share_of(part, row.wait())).count();
    }
  }
};

bool yields(const Row& row) { return row.implementation == implementation::kYield; }

/// Whether a waiter that is not asleep for another reason is busy.
bool spins(const Lock& lock) {
  return lock.kind == Kind::spinlock || lock.kind == Kind::openmp || lock.kind == Kind::custom ||
         lock.kind == Kind::call_lock;
}

/// Takes up to `wanted` off `from`, and returns what is still wanted.
Nanoseconds take_off(Nanoseconds& from, Nanoseconds wanted) {
  const Nanoseconds taken = std::min(from, wanted);
  from -= taken;
  return wanted - taken;
}

}  // namespace

std::optional<ThreadTime> account_for_time(const Profile& profile,
                                           const std::vector<Queue>& queues) {
  if (!profile.clocks) return std::nullopt;
  const Clocks& clocks = *profile.clocks;
  ThreadTime time{clocks.on_cpu, clocks.delayed, profile.wait(), total_wait(queues)};

  // The waits that have a part of their own, and the sleep that is idle.
  Spells claimed;
  Spells idle{clocks.resting};
  std::map<SleepId, Nanoseconds> in_queues;
  for (const Lock& lock : profile.locks) claimed.add(lock, lock.wait(), spins(lock));
  Nanoseconds yielding{};
  for (const Queue& queue : queues) {
    const Sleep& row = profile[queue.rows[0]];
    claimed.add(row, queue.wait, yields(row));
    if (yields(row)) yielding += queue.wait;
    in_queues[queue.rows[0]] += queue.wait;
  }
  Nanoseconds twice = clocks.inside_waits;
  for (std::size_t i = 0; i < profile.sleeps.size(); ++i) {
    const Sleep& row = profile.sleeps[i];
    Nanoseconds unranked{};
    for (const Waiter& waiter : row.waiters) unranked += waiter.unranked();
    const Nanoseconds claimed_part = in_queues[static_cast<SleepId>(i)];
    if (row.kind != Kind::call || row.is_sampled()) {
      idle.add(row, less(unranked, claimed_part), false);
      twice += less(claimed_part, unranked);
    } else if (!yields(row)) {
      // The sampler has found these threads resting.
      twice += less(row.wait(), unranked) + claimed_part;
    }
  }
  idle.time = less(idle.time, twice);

  const Nanoseconds awake = time.running + time.waiting_for_cpu;
  const Nanoseconds measured = awake + claimed.time + idle.time;
  const Nanoseconds unseen = less(clocks.lives, measured);
  if (profile.sampling.state != Sampling::State::working && profile.thread_count > 1) {
    time.unexplained += unseen;
  } else if (profile.thread_count > 1) {
    // It lies between the looks, and at the ends of threads.
    time.waiting_for_cpu +=
        scaled(unseen, share_of(clocks.delayed, clocks.delayed + clocks.resting));
  }

  // To go to sleep and to wake up takes about this much CPU time.
  constexpr std::chrono::microseconds kSwitching{3};
  const Nanoseconds overlap = less(measured, clocks.lives);
  const Nanoseconds spun = std::min(overlap, claimed.spinning);
  const double of_claimed =
      share_of(Nanoseconds(claimed.count + 1), Nanoseconds(claimed.count + idle.count + 1));
  const Nanoseconds waking =
      std::min(claimed.time - spun,
               std::max(scaled(overlap - spun, of_claimed), less(overlap - spun, idle.time)));
  // A thread that yields is the first to go without a CPU.
  const Nanoseconds on_cpu = scaled(less(spun, yielding), share_of(time.running, awake)) +
                             std::min<Nanoseconds>(waking, claimed.count * kSwitching);
  const Nanoseconds off_cpu = less(spun + waking, on_cpu) + take_off(time.running, on_cpu);
  take_off(time.running, take_off(time.waiting_for_cpu, off_cpu));

  Nanoseconds excess = less(time.lives(), clocks.lives);
  for (Nanoseconds* const part : {&time.waiting_for_cpu, &time.running, &time.unexplained})
    excess = take_off(*part, excess);
  time.idle = less(clocks.lives, time.lives());
  return time;
}

std::optional<double> idle_cpus_while_waiting(const Report& report) {
  if (!report.clocks || !report.clocks->knows_idle_cpus ||
      !could_matter(report.wait() + total_wait(report.queues), report))
    return std::nullopt;
  const Series& idle = report.clocks->idle_cpus_over_time;
  double weighted = 0;
  double weights = 0;
  const auto weigh = [&](const Row& row, double share) {
    for (const auto& [step, wait] : row.over_time) {
      const auto found = idle.find(step);
      // The last step is cut short.
      const Nanoseconds length = std::min(report.step, less(report.runtime, report.step * step));
      const double weight = share * static_cast<double>(wait.count());
      weighted += found != idle.end() ? weight * share_of(found->second, length) : 0;
      weights += weight;
    }
  };
  for (const Lock& lock : report.locks) weigh(lock, 1);
  for (const Queue& queue : report.queues)
    weigh(report[queue.rows[0]], share_of(queue.wait, report[queue.rows[0]].wait()));
  const bool has_times =
      weights > 0.5 * static_cast<double>((report.wait() + total_wait(report.queues)).count());
  return std::min<double>(report.cpus, has_times
                                           ? weighted / weights
                                           : share_of(report.clocks->idle_cpus, report.runtime));
}

}  // namespace mutrace
