#include "preload/record/inside.hpp"

#include <boost/container/static_vector.hpp>

#include "preload/record/claims.hpp"
#include "preload/record/timers.hpp"

namespace mutrace {
namespace {

using layout::Awaited;
using layout::WakeLog;

bool is_claimed(Kind kind) { return kind == Kind::once || kind == Kind::held_semaphore; }

/// The waits that one thread is in the way of. It goes by the other threads' slots, and not by the
/// notes in the locks, whose memory may be gone if another thread has unlocked for this one.
class Obstruction {
 public:
  Obstruction(Ledger& holder, Ticks at) : holder_(holder), at_(at) {
    for_each_ledger([&](Ledger& other) {
      if (other.open_waits == 0) return;
      for (const Wait& wait : other.waits) {
        if (wait.phase.acquire() == Wait::Phase::waiting) consider(wait);
      }
    });
    for (Awaited& lock : locks) {
      std::uint32_t holders = 0;
      const Hold* const hold = holder.held.find(lock.address);
      if (hold != nullptr && hold->site && arena[hold->site].key.mode() == Mode::exclusive)
        continue;
      for_each_ledger([&](Ledger& other) { holders += may_keep_out(other, lock.address) ? 1 : 0; });
      lock.waiters /= std::max(holders, 1U);
    }
    const layout::HolderSampling& told = holder.sampling;
    if (const std::uint64_t claim = told.awaited_claim.acquire();
        claim != 0 && find_claim(holder, claim) != nullptr)
      add({claim, told.claim_group.load(), 1.0 * told.claim_waiters.load()});
  }

  boost::container::static_vector<Awaited, 8> locks;
  /// A thread sleeps for a lock whose holder is not known yet.
  bool has_sleepers = false;

 private:
  void consider(const Wait& wait) {
    const Group& group = arena[wait.group.load()];
    const Ref<layout::Wakeups> wakeups = wait.wakeups;
    has_sleepers |= layout::may_be_held_by_wakers(group) && is_known_lock(group);
    const Awaited awaited =
        Awaited::by(wait, group.type.kind, wakeups ? &arena[wakeups] : nullptr, at_);
    if (awaited.waiters > 0 &&
        (holder_.held.find(awaited.address) != nullptr ||
         (is_claimed(group.type.kind) && find_claim(holder_, awaited.address) != nullptr)))
      add(awaited);
  }

  void add(Awaited awaited) {
    const auto known = std::ranges::find(locks, awaited.address, &Awaited::address);
    if (known != locks.end()) {
      known->waiters += awaited.waiters;
    } else if (awaited.group && locks.size() < locks.capacity()) {
      locks.push_back(awaited);
    }
  }

  Ledger& holder_;
  Ticks at_;
};

void log_for_sampler(Ledger& ledger, const WakeLog::Entry& entry) {
  if (!ledger.sampling.wakes.load()) ledger.sampling.wakes.release(ledger.slab.make<WakeLog>().ref);
  if (!ledger.sampling.wakes.load()) return;
  WakeLog& log = arena[ledger.sampling.wakes.load()];
  log.entries[log.written.load() % WakeLog::kCapacity] = entry;
  log.written.release(log.written.load() + 1);
}

}  // namespace

bool may_keep_out(Ledger& ledger, std::uintptr_t address) {
  return ledger.held.may_have(address) || find_claim(ledger, address) != nullptr;
}

bool record_tick(const Visit& visit, Registers interrupted, Ticks length) {
  Ledger& ledger = *visit;
  const auto is_used = [](const Claim& claim) { return claim.address.load() != 0; };
  const bool is_waker =
      ledger.sampling.woke.load() && is_known_lock(arena[ledger.sampling.woke.load()]);
  // A thread that spins for a lock is waiting, as the sampler can see.
  if (ledger.open_waits > 0 ||
      (!is_waker && ledger.held.empty() && std::ranges::none_of(ledger.claims, is_used)))
    return false;
  const Ticks at = now();
  const Obstruction obstruction(ledger, at);
  const bool is_for_sampler = is_waker && obstruction.has_sleepers;
  if (obstruction.locks.empty() && !is_for_sampler) return false;

  const StackRef stack =
      ledger.stack_taker.take_sample(interrupted, visit.thread.stack, ledger.slab);
  for (const Awaited& lock : obstruction.locks) {
    const auto weight = static_cast<std::int64_t>(lock.waiters * static_cast<double>(length.count));
    ledger.tally(lock.group, measure::Inside{.stack = stack, .activity = Activity::running}, 1,
                 {weight});
  }
  if (is_for_sampler) {
    log_for_sampler(ledger, {.start = at - length, .end = at, .stack = stack});
    ledger.sampling.sampled_at.store(at);
  }
  return true;
}

void note_wake_by_holder(Ledger& ledger, Ref<Group> group, std::uint32_t sleepers, Ticks start,
                         Ticks end) {
  if (!image.samples || !layout::may_be_held_by_wakers(arena[group])) return;
  layout::HolderSampling& sampling = ledger.sampling;
  sampling.woke_at.store(end);
  // An idle pool that it wakes in between must not hide a lock.
  if (!sampling.woke.load() || !is_known_lock(arena[sampling.woke.load()]))
    sampling.woke.store(group);
  if (sampling.sampled_at.load() >= start) {
    log_for_sampler(
        ledger, {start, end, ledger.slept_until, ledger.latest_sleep.group, group, sleepers, {}});
  }
  if (is_known_lock(arena[group])) start_timer(ledger);
}

}  // namespace mutrace
