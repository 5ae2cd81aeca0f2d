#include "preload/record/acquire.hpp"

#include "preload/base/cancellation.hpp"
#include "preload/record/failed_tries.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/lock_order.hpp"
#include "preload/record/release.hpp"
#include "preload/record/waits.hpp"

namespace mutrace {
namespace {

using Phase = Wait::Phase;

bool is_success(int result) { return result == 0 || result == EOWNERDEAD; }

Site* site_of(Call& call, Mode mode) { return call ? find_site(call, mode) : nullptr; }

int pass_on(Call& call, Callback real_call) {
  call.leave();
  const int result = real_call();
  if (call.is_in_pause && is_success(result)) forget_holder(call.lock);
  return result;
}

StackRef stack_of(const Call& call, const Site& site) {
  const StackRef stack = call.stack();
  return stack ? stack : site.call;
}

/// Whether the thread had the lock already, and so begins no hold.
bool is_relock(Call& call, const Site& site) {
  Hold* const hold = call->held.find(call.lock.address);
  if (hold == nullptr) return false;
  if ((site.key.mode() == Mode::shared || call.lock.has(LockView::kRetakable)) &&
      is_hold_for(*hold, site)) {
    ++hold->relocks;
    return true;
  }
  call->held.remove(*hold);  // It was released behind our back.
  return false;
}

/// Counts an acquisition, and returns the hold that it begins, if it does.
Hold* take_hold(Call& call, Site& site, StackRef acquired_at) {
  const Notes& notes = call.lock.notes;
  const bool is_exclusive = site.key.mode() == Mode::exclusive;
  if (!call.is_in_pause) site.acquisitions.increment();
  if (is_exclusive) note_owner(call.thread, *notes.stamp, site);
  if (is_relock(call, site)) {
    if (!call.is_in_pause) ++site.sample_due;
    return nullptr;
  }
  if (call.lock.has(LockView::kShowsNothing)) notes.turns->store(notes.turns->load() | 1);
  // Readers let in together must all still find the writer that kept them waiting.
  if (is_exclusive || !notes.waiters->any()) notes.holder->store(acquired_at);

  Hold* const hold = call->held.add(call.lock.address, call->slab);
  if (hold == nullptr) {
    arena.header().losses.figures.fetch_add(1);
  } else {
    begin_hold(*call, *hold, site.self, acquired_at, call.stack_pointer);
    if (hold != call->holds.data()) call->held.recount();
  }
  return hold;
}

/// Only a call that would wait for good can be in a deadlock.
void note_order(Call& call, Site& site, Patience patience, StackRef stack = {}) {
  if (patience == Patience::endless && !call->held.empty()) note_nesting(call, site, stack);
}

/// What is looked up before a try, so that little is left to do inside the critical section.
struct Plan {
  /// Both are empty unless the hold is to be timed.
  StackRef stack{};
  Sample sample{};

  Plan(Call& call, Site& site, Patience patience) {
    if (!call.is_in_pause && sample_is_due(site)) {
      sample = plan_sample(*call, site);
      stack = stack_of(call, site);
    }
    note_order(call, site, patience, stack);
  }
};

void acquired_at_once(Call& call, Site& site, const Plan& plan) {
  // Waiters that have not woken yet are the previous holder's doing, up to this moment.
  const Notes& notes = call.lock.notes;
  Ticks start{};
  if (notes.waiters->any() && call->held.find(call.lock.address) == nullptr) {
    start = now();
    const bool is_first = site.key.mode() == Mode::exclusive || call.lock.occupancy().readers == 1;
    if (const Ticks amount = is_first ? notes.waiters->take(start) : Ticks{})
      call->tally_later(site.key.group(), measure::Blame{notes.holder->load()}, 1, amount);
  }
  Hold* const hold = take_hold(call, site, plan.stack ? plan.stack : site.call);
  const bool is_sampled = plan.sample.next_gap != 0;
  if (hold == nullptr || !(start || is_sampled)) return;
  if (!start) start = now();
  time_hold(*hold, start, is_sampled ? commit_sample(*call, site, plan.sample, start) : 0);
}

void acquired_after(Call& call, Site& site, Wait& wait, Ticks charged = {}) {
  const Ticks end = now();
  const Ticks length = end - wait.start.load();
  const StackRef stack = wait.stack;
  end_wait(*call, wait, Phase::acquired, end, call.caller);
  wait.blame = wait.blame - charged;
  site.is_contended = true;
  Hold* const hold = take_hold(call, site, stack);
  if (hold != nullptr && is_timed_after_wait(site, length)) time_outside_sample(*hold, site, end);
}

/// `stack` may have been taken already.
Wait* begin_wait(Call& call, const Site& site, Patience patience, Ticks start,
                 StackRef stack = {}) {
  Wait* const wait = open_wait(call, site.key, stack ? stack : stack_of(call, site), start,
                               patience == Patience::until_deadline);
  if (patience == Patience::until_deadline && wait != nullptr)
    note_try(*call, *wait, site.acquisitions.own());
  return wait;
}

/// For a wait that is found out only when it is over.
Wait* begin_late_wait(Call& call, const Site& site, Patience patience, Ticks start) {
  Wait* const wait = begin_wait(call, site, patience, start);
  if (wait != nullptr) wait->is_late = 1;
  return wait;
}

/// For the result of a call that may have waited.
int conclude(Call& call, Site& site, Wait* wait, int result, Ticks charged = {}) {
  if (!call) return result;
  if (result == EOWNERDEAD && wait != nullptr)
    call->awaited[wait - call->waits.data()].has_outlived_owner = true;
  if (!is_success(result)) {
    if (wait == nullptr) return result;
    // With EDEADLK or EINVAL after a failed try, nobody waited.
    end_wait(*call, *wait, result == ETIMEDOUT ? Phase::timed_out : Phase::none, now(),
             call.caller);
    settle(*call);
  } else if (wait != nullptr) {
    acquired_after(call, site, *wait, charged);
  } else {
    take_hold(call, site, site.call);
  }
  return result;
}

/// Cancellation, or a longjmp from a signal handler, may never let the real call return.
int block_in(Call& call, Site& site, Wait* wait, Callback block) {
  return unless_unwound(block, [&] {
    conclude(call, site, wait, ETIMEDOUT);
    call.leave();
  });
}

int wait_at(Call& call, Site& site, Patience patience, Ticks since, Callback block,
            StackRef stack = {}) {
  Wait* const wait = begin_wait(call, site, patience, since, stack);
  return conclude(call, site, wait, block_in(call, site, wait, block));
}

/// For a lock that may not be tried. One that is taken just after the peek shows in its bytes that
/// we slept.
int peek_and_block(Call& call, Site& site, Patience patience, const Plan& plan, Callback block) {
  const LockView& lock = call.lock;
  const bool goes_by_turns = lock.has(LockView::kShowsNothing);
  const bool is_own = lock.has(LockView::kRetakable) && call->held.find(lock.address) != nullptr;
  const Ticks start = now();
  const std::uint32_t turns = goes_by_turns ? lock.notes.turns->load() : 0;
  if (!is_own && (goes_by_turns ? turns % 2 != 0 : !lock.occupancy().is_free))
    return wait_at(call, site, patience, start, block, plan.stack);

  const int result = block_in(call, site, nullptr, block);
  if (!call) return result;
  const bool has_waited =
      result == ETIMEDOUT ||
      (result == 0 && !is_own &&
       (goes_by_turns ? lock.notes.turns->load() != turns : lock.occupancy().was_slept_for));
  if (has_waited) return conclude(call, site, begin_late_wait(call, site, patience, start), result);
  if (is_success(result)) acquired_at_once(call, site, plan);
  return result;
}

void count_failed_try(Call& call, Site& site) {
  if (call.is_in_pause) return;
  if (is_lock(call.lock.type.kind)) note_failed_try(*call, call.lock.address, site);
  if (FailedTries::count_at(site)) return;
  const StackRef stack = is_lock(call.lock.type.kind) ? stack_of(call, site) : site.call;
  Sum* const sum = call->tally(site.key.group(), measure::FailedTries{stack});
  if (!site.failed_tries) site.failed_tries = call->slab.make<FailedTries>().ref;
  if (sum != nullptr && site.failed_tries)
    arena[site.failed_tries].go_on_in(*sum, call->next_random());
}

/// For a try that has followed a failed one and a sleep of `length`. That sleep was a wait.
int record_polling(Call& call, Site& site, Ticks length, int result) {
  Wait* const wait = begin_late_wait(call, site, Patience::until_deadline, now() - length);
  conclude(call, site, wait, result == EBUSY ? ETIMEDOUT : result);
  if (result == EBUSY) count_failed_try(call, site);
  // Only a failure on this path is known to the sleep that follows it.
  if (site.failed_tries) arena[site.failed_tries].left = 0;
  return result;
}

}  // namespace

int acquire(Call& call, Mode mode, Patience patience, Callback try_lock, Callback block) {
  Site* const site = site_of(call, mode);
  if (site == nullptr) return pass_on(call, patience == Patience::none ? try_lock : block);
  const Plan plan(call, *site, patience);
  if (patience != Patience::none && call.lock.has(LockView::kMayNotBeTried)) {
    const int result = peek_and_block(call, *site, patience, plan, block);
    if (result == EOWNERDEAD) record_owners_death(call);
    return result;
  }
  const Ticks polled =
      patience == Patience::none ? take_polling(*call, call.lock.address) : Ticks{};
  const int result = try_lock();
  if (polled && !call.is_in_pause && (result == EBUSY || result == 0))
    return record_polling(call, *site, polled, result);
  if (result == EBUSY && patience != Patience::none)
    return wait_at(call, *site, patience, now(), block, plan.stack);
  if (result == EBUSY) count_failed_try(call, *site);
  if (is_success(result) && call) acquired_at_once(call, *site, plan);
  if (result == EOWNERDEAD) record_owners_death(call);
  return result;
}

int wait_for(Call& call, Mode mode, Patience patience, Ticks since, Callback block) {
  Site* const site = site_of(call, mode);
  return site != nullptr ? wait_at(call, *site, patience, since, block) : pass_on(call, block);
}

void record_acquired(Call& call, Mode mode, Patience patience, Ticks since) {
  Site* const site = site_of(call, mode);
  if (site == nullptr) {
    pass_on(call, [] { return 0; });
  } else if (Wait* const wait = open_wait_for(*call, call.lock.address)) {
    note_order(call, *site, patience, wait->stack);
    acquired_after(call, *site, *wait);
  } else if (!since) {
    acquired_at_once(call, *site, Plan(call, *site, patience));
  } else if (Hold* const hold = take_hold(call, *site, stack_of(call, *site))) {
    time_outside_sample(*hold, *site, since);
  }
}

void record_failed_try(Call& call, Mode mode) {
  if (Site* const site = site_of(call, mode)) count_failed_try(call, *site);
}

void announce_wait(Call& call, Mode mode, Ticks since) {
  const Site* const site = site_of(call, mode);
  if (site != nullptr && open_wait_for(*call, call.lock.address) == nullptr)
    begin_wait(call, *site, Patience::endless, since ? since : now());
}

void end_announced_wait(Call& call, Mode mode, Phase outcome) {
  Site* const site = site_of(call, mode);
  Wait* const wait = site != nullptr ? open_wait_for(*call, call.lock.address) : nullptr;
  if (wait == nullptr) return;
  if (outcome == Phase::acquired) site->acquisitions.increment();
  end_wait(*call, *wait, outcome, now(), call.caller);
  settle(*call);
}

void record_retake(Call& call, Ticks length, Ticks charged) {
  Site* const site = length ? site_of(call, Mode::exclusive) : nullptr;
  if (site == nullptr) return record_acquired(call, Mode::exclusive, Patience::endless);
  note_order(call, *site, Patience::endless);
  conclude(call, *site, begin_late_wait(call, *site, Patience::endless, now() - length), 0,
           charged);
}

}  // namespace mutrace
