#include "report/sampler/holder_sampler.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using layout::Standing;
using Anchor = LatestCalls::Anchor;

/// Of locks, of one lock's holders, and of wakers, in one look.
constexpr std::size_t kMostOfEach = 6;
/// About as long as it takes us to wake.
constexpr Ticks kJustBegun = Ticks::about_microseconds(30);

/// A thread that has lost its CPU is where it was. Of one that was asleep, we do not know.
layout::measure::Inside without_cpu(layout::measure::Inside what, Activity cause) {
  if (what.activity != Activity::running) what = {.call = layout::measure::Inside::kUnplaced};
  what.activity = cause;
  return what;
}

Ticks times(Ticks length, double factor) {
  return {static_cast<std::int64_t>(static_cast<double>(length.count) * factor)};
}

}  // namespace

HolderSampler::HolderSampler(std::span<std::byte> arena, const layout::Process& process,
                             bool may_use_perf, Roster& roster, StackReader& stacks,
                             FutexWaits& waits, SampleLog& log)
    : arena_(arena),
      kernel_(roster.kernel),
      roster_(roster),
      stacks_(stacks),
      waits_(waits),
      log_(log),
      probe_(arena, process, may_use_perf, roster, stacks, log),
      owners_(arena, process, roster, stacks.space, waits),
      wakers_(arena) {}

void HolderSampler::for_some_of(const auto& items, std::size_t most, auto function) {
  const std::size_t stride = std::max<std::size_t>((items.size() + most - 1) / most, 1);
  std::size_t turn = random_() % stride;
  for (const auto& item : items) {
    if (turn++ % stride == 0) function(item, static_cast<double>(stride));
  }
}

double HolderSampler::look(const Moment& moment, const Queues& seen) {
  const bool was_stopped = std::exchange(probe_.is_process_stopped, moment.is_stopped);
  const Ticks before = std::exchange(now_, moment.now);
  // We are in the program's cgroup, so its quota stops us too, and we miss the very time that
  // counts. That can happen in the middle of a look, so this comes first. It costs nothing without
  // a quota.
  const auto throttled = kernel_.throttled_time();
  const bool was_frozen =
      !samples_.empty() && moment.late > 2ms && throttled - throttled_ > moment.late / 2;
  if (was_stopped == moment.is_stopped && moment.is_still) {
    settle(samples_, before, moment, was_frozen);
    for (Sample& sample : samples_) sample.at = now_;
    return 0;
  }
  // The holders come first. While we have a CPU, a waiter that is woken may have none.
  const std::vector<Sample> earlier = std::exchange(samples_, {});
  waiters_ = 0;
  probe_.begin_look();
  const Obstacles obstacles(arena_, roster_.records(), now_);
  for_some_of(obstacles.locks, kMostOfEach, [&](const auto& lock, double weight) {
    sample_holders(lock.first, lock.second, weight);
  });
  // When a quota lets the threads go on, we may be the first to get a CPU.
  if (was_frozen) {
    for (Sample& sample : samples_) sample.doing.is_off_cpu = false;
  }
  settle(earlier, before, moment, was_frozen);
  own_cpu_ = kernel_.own_cpu_time();
  sample_glibc_holders(seen);
  sample_wakers(obstacles);
  if (const auto at = kernel_.now(); at >= owners_due_) {
    owners_due_ = at + 100ms;
    owners_chore_.do_if_affordable(kernel_, [this] { owners_.void_ended_holds(); });
  }
  // A hold that nobody had to wait for has no whole stack, but a wait at the same line may have.
  for (const auto& [address, lock] : obstacles.locks) {
    if (const layout::Wait* const wait =
            lock.sure_waiters.empty()
                ? nullptr
                : open_wait_of(*lock.sure_waiters[random_() % lock.sure_waiters.size()]))
      stacks_.learn(arena_, wait->stack);
  }
  if (samples_.empty()) return waiters_;

  const bool is_new = kernel_.now() >= cgroups_due_;
  if (is_new) {
    cgroups_due_ = kernel_.now() + 2s;
    kernel_.find_quotas();
  }
  throttled_ = is_new ? kernel_.throttled_time() : throttled;
  return waiters_;
}

void HolderSampler::finish(Ticks now) {
  settle(samples_, std::exchange(now_, now), {.now = now}, false);
  decide(true);
  owners_.void_ended_holds();
}

void HolderSampler::sample_holders(std::uint64_t address, const Obstacles::Lock& lock,
                                   double weight) {
  const bool is_claimed = lock.type.kind == Kind::once || lock.type.kind == Kind::held_semaphore;
  const auto grip_of = [&](const layout::Thread& thread) {
    return is_claimed ? claim_on(arena_, thread, address) : hold_on(arena_, thread, address);
  };
  std::vector<std::pair<const layout::Thread*, Grip>> holders;
  for (const layout::Thread* const thread : roster_.records()) {
    const std::optional<Grip> grip = thread->life.serial != 0 ? grip_of(*thread) : std::nullopt;
    if (!grip) continue;
    holders.emplace_back(thread, *grip);
    if (!grip->is_shared) break;
  }
  waiters_ += lock.waiters * weight;
  if (holders.empty()) {
    if (!sample_unrecorded_holder(address, lock, weight)) sample_handover(lock, weight);
    return;
  }

  const double share = lock.waiters * weight / static_cast<double>(holders.size());
  for_some_of(holders, kMostOfEach, [&](const auto& holder, double stride) {
    const layout::Thread& thread = *holder.first;
    const auto still_holds = [&] { return grip_of(thread) == holder.second; };
    const pid_t tid = thread.life.tid;
    const std::uint64_t pointer = holder.second.stack_pointer;
    const Anchor anchor =
        lock.type.kind == Kind::once ? Anchor::above_callback(pointer) : Anchor{pointer, true};
    Doing doing = probe_.look_at({tid, &thread, anchor, still_holds, holder.second.acquired_at});
    if (now_ - holder.second.since < kJustBegun) doing.what.call |= Inside::kEarly;
    samples_.push_back(
        {tid, doing, lock.group, nullptr, share * stride, holder.second.acquired_at, now_});
  });
}

bool HolderSampler::sample_unrecorded_holder(std::uint64_t address, const Obstacles::Lock& lock,
                                             double weight) {
  WatchedThread* const holder = owners_.unrecorded_holder(address, lock.type);
  const auto still_holds = [&] { return owners_.unrecorded_holder(address, lock.type) == holder; };
  if (holder == nullptr || !still_holds()) return false;
  const pid_t tid = holder->task.tid();
  const layout::Thread* const record = holder->own_record();
  const Doing doing = probe_.look_at({tid, record, probe_.rough_anchor(tid, record), still_holds});
  // One that has lost its CPU may be between our record of a hold and the hold itself.
  if (doing.is_off_cpu || !still_holds()) return false;
  owners_.count_look(lock.group, true);
  samples_.push_back({tid, doing, lock.group, nullptr, lock.waiters * weight, {}, now_});
  return true;
}

/// Readers that were not recorded look like no holder, but then all of the waiters stay asleep.
void HolderSampler::sample_handover(const Obstacles::Lock& lock, double weight) {
  constexpr std::size_t kMostChecked = 16;
  const auto is_astir = [&](const layout::Thread* waiter) {
    const layout::Wait* const wait = open_wait_of(*waiter);
    if (wait == nullptr || now_ - wait->start.load() < Ticks::about_microseconds(100)) return true;
    Task& task = probe_.task(waiter->life.tid);
    const Stance::Kind kind = task.stance().kind;
    return kind == Stance::Kind::refused ? task.readiness().state == 'R'
                                         : kind == Stance::Kind::running;
  };
  if (lock.sure_waiters.empty()) return;
  const bool is_handover =
      (lock.type.traits & layout::LockType::kProcessShared) == 0 &&
      (lock.sure_waiters.size() > kMostChecked || std::ranges::any_of(lock.sure_waiters, is_astir));
  owners_.count_look(lock.group, !is_handover && lock.type.kind == Kind::rwlock);
  samples_.push_back({0,
                      {{.activity = is_handover ? Activity::handover : Activity::unsampled}},
                      lock.group,
                      nullptr,
                      static_cast<double>(lock.sure_waiters.size()) * weight});
}

void HolderSampler::sample_glibc_holders(const Queues& seen) {
  for_some_of(seen, kMostOfEach, [&](const auto& lock, double weight) {
    const SeenWait& first = *lock.second.begin()->second;
    const WatchedThread* const holder = waits_.holder_of(first.awaited);
    const auto waiters = static_cast<double>(lock.second.size());
    if (holder == nullptr && first.awaited.seen_as() < layout::Futex::mutex) return;
    waiters_ += waiters * weight;
    if (holder == nullptr) {
      const Activity activity =
          waits_.is_free(first.awaited) ? Activity::handover : Activity::unsampled;
      samples_.push_back(
          {0, {{.activity = activity}}, first.wait.group, nullptr, waiters * weight});
      return;
    }
    const layout::Thread* const record = holder->own_record();
    const std::optional<Grip> claim =
        record != nullptr ? claim_on(arena_, *record, first.claim()) : std::nullopt;
    const auto still_holds = [&] { return waits_.holder_of(first.awaited) == holder; };
    const pid_t tid = holder->task.tid();
    const Anchor anchor = !claim ? probe_.rough_anchor(tid, record)
                          : first.claim() == layout::kLoaderLock
                              ? Anchor::above_callback(claim->stack_pointer)
                              : Anchor{claim->stack_pointer, true};
    const auto acquired_at = claim ? claim->acquired_at : layout::Ref<layout::Stack>{};
    samples_.push_back({tid, probe_.look_at({tid, record, anchor, still_holds, acquired_at}),
                        first.wait.group, nullptr, waiters * weight, acquired_at, now_});
  });
}

void HolderSampler::sample_wakers(const Obstacles& obstacles) {
  oldest_sleep_.reset();
  // A first hold is by a thread that has woken nobody yet.
  bool suspects_all = false;
  bool has_known_lock = false;
  for (const auto& [group, sleep] : obstacles.sleeps) {
    oldest_sleep_ = std::min(sleep.since, oldest_sleep_.value_or(sleep.since));
    const bool is_lock = sleep.standing == Standing::lock;
    const bool may_be_lock = sleep.kind == Kind::futex && sleep.standing <= Standing::unclear;
    if (may_be_lock) doubt(group);
    if (is_lock) waiters_ += sleep.sleepers;
    has_known_lock = has_known_lock || is_lock;
    suspects_all = suspects_all || is_lock || may_be_lock;
  }
  if (!oldest_sleep_) return;

  // It takes no system call to see what a waiting thread does, and a few must not crowd out the
  // rest.
  std::array<std::vector<layout::Thread*>, 3> kinds;
  auto& [waiting, wakers, others] = kinds;
  for (layout::Thread* const thread : roster_.records()) {
    if (thread->life.serial == 0) continue;
    const layout::Group* const woke = peek(arena_, thread->sampling.woke.load());
    const bool is_waker = woke != nullptr && layout::may_be_held_by_wakers(*woke) &&
                          now_ - thread->sampling.woke_at.load() < Roster::kLately * 4;
    if (const layout::Wait* const wait = open_wait_of(*thread)) {
      if (is_waker && wait->group.load() != thread->sampling.woke.load()) waiting.push_back(thread);
    } else if (is_waker || suspects_all) {
      (is_waker ? wakers : others).push_back(thread);
    }
  }
  // A look at one takes as long as a brief hold of another's, so the glimpses of all come first.
  std::vector<std::pair<Sample, HolderProbe::Glimpse>> glimpses;
  for (const auto& threads : kinds) {
    for_some_of(threads, &threads == &others ? 2 : kMostOfEach, [&](auto* thread, double weight) {
      glimpses.push_back(glimpse_waker(*thread, weight, has_known_lock));
    });
  }
  for (auto& [sample, seen] : glimpses) {
    sample.doing = probe_.look_at(std::move(seen));
    sample.word.sleepers =
        static_cast<std::uint32_t>(std::ranges::count(obstacles.slept_at, sample.word.address));
    sample.word.is_alone = wakers.size() == 1 && wakers[0] == sample.waker;
    samples_.push_back(sample);
  }
}

std::pair<HolderSampler::Sample, HolderProbe::Glimpse> HolderSampler::glimpse_waker(
    layout::Thread& thread, double weight, bool wants_place) {
  const Ticks woke_at = thread.sampling.woke_at.load();
  // If it has woken a sleeper since this look began, what we see is of the time after that hold.
  const Ticks at = std::max(now_, woke_at + Ticks{1});
  wakers_.expect(thread, at);
  const pid_t tid = thread.life.tid;
  WakerSamples::Word word;
  if (const std::uint64_t address = thread.sampling.mutex_word.load();
      address != 0 && open_wait_of(thread) == nullptr) {
    if (const auto value = stacks_.space.read<std::uint32_t>(address)) word = {address, *value};
  }
  const auto still_holds = [&thread, woke_at] { return thread.sampling.woke_at.load() == woke_at; };
  const auto anchor = wants_place ? std::optional(probe_.rough_anchor(tid, &thread)) : std::nullopt;
  return {Sample{tid, {}, {}, &thread, weight, {}, at, word},
          probe_.glimpse({tid, &thread, anchor, still_holds})};
}

/// It takes symbols to tell a lock from idle sleep, so we ask only once that would save work.
void HolderSampler::doubt(GroupRef group) {
  const std::uint32_t count = ++doubts_[group];
  if (count == 32 || count == 512 || count == 8192)
    reinterpret_cast<layout::Header*>(arena_.data())->wants_standings.store(1);
}

void HolderSampler::settle(const std::vector<Sample>& samples, Ticks since, const Moment& moment,
                           bool was_frozen) {
  const Ticks length = std::min(elapsed(since, moment.now), Ticks::about_microseconds(1'000'000));
  const Ticks frozen = was_frozen ? times(length, moment.late_share) : Ticks{};
  for (const Sample& sample : samples) {
    const Inside what = sample.doing.what;
    if (sample.doing.is_off_cpu && !sample.doing.is_displaced) {
      undecided_.push_back({sample, length, throttled_, own_cpu_});
      continue;
    }
    count(sample, what, length - frozen);
    if (!frozen) continue;
    if (what.activity == Activity::running || what.activity == Activity::handover) {
      count(sample, without_cpu(what, Activity::throttled), frozen);
    } else if (sample.doing.schedule.runs == 0 ||
               (probe_.task(sample.tid).runs() == sample.doing.schedule.runs &&
                probe_.task(sample.tid).readiness().state != 'R')) {
      count(sample, what, frozen);
    } else {
      undecided_.push_back({sample, frozen, throttled_, own_cpu_, moment.late});
    }
  }
  decide(false);
  wakers_.settle(oldest_sleep_.value_or(now_), [&](GroupRef group, Inside what, Ticks waiting) {
    const layout::Group* const record = peek(arena_, group);
    if (record == nullptr) return;
    if (!is_known_lock(*record)) doubt(group);
    log_.add_inside(group, what, waiting);
  });
}

void HolderSampler::decide(bool is_last) {
  // We may have taken the thread's CPU ourselves: for as long as we ran, and to wake up.
  constexpr auto kWakingUp = 300us;
  if (undecided_.empty()) return;
  const std::chrono::nanoseconds own_cpu = kernel_.own_cpu_time();
  std::map<pid_t, Schedule> schedules;
  std::optional<std::chrono::nanoseconds> throttled;
  std::erase_if(undecided_, [&](const Undecided& each) {
    const Sample& sample = each.sample;
    const auto [known, is_new] = schedules.try_emplace(sample.tid);
    if (is_new) known->second = probe_.task(sample.tid).schedule();
    const bool has_run = known->second.runs != sample.doing.schedule.runs;
    if (!has_run && !is_last && now_ - sample.at < Roster::kLately) return false;

    const auto delay = has_run ? known->second.delay - sample.doing.schedule.delay : 1s;
    if (each.frozen > 0ns) {
      const Ticks part = times(each.length, std::clamp(1.0 * delay / each.frozen, 0.0, 1.0));
      count(sample, without_cpu(sample.doing.what, Activity::throttled), part);
      count(sample, sample.doing.what, each.length - part);
      return true;
    }
    if (!throttled) throttled = kernel_.throttled_time();
    // From Linux 6.18 on, a throttled thread is on no queue, and so that time is not in its delay.
    if (*throttled - each.throttled_before > std::max<std::chrono::nanoseconds>(delay / 2, 1ms)) {
      count(sample, without_cpu(sample.doing.what, Activity::throttled), each.length);
    } else if (delay < kWakingUp + (own_cpu - each.own_cpu_before)) {
      count(sample, sample.doing.what, each.length);
    } else {
      count(sample, without_cpu(sample.doing.what, Activity::preempted), each.length);
    }
    return true;
  });
}

void HolderSampler::count(const Sample& sample, Inside what, Ticks length) {
  if (length <= Ticks{}) return;
  const Ticks weight = times(length, sample.waiters);
  if ((what.call & Inside::kUnplaced) != 0) what.stack = sample.acquired_at;
  if (sample.waker != nullptr)
    return wakers_.add(*sample.waker, {sample.at, weight, what, sample.word});
  log_.add_inside(sample.group, what, weight);
}

}  // namespace mutrace
