#include "preload/record/acquire.hpp"

#include <sched.h>

#include "preload/process/image.hpp"
#include "preload/process/launch.hpp"
#include "preload/record/glibc_locks.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/release.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace {

namespace {

using layout::Wait;

/// A wait shorter than this involved no sleep.
constexpr Ticks kShortWait = Ticks::about_microseconds(2);

/// Whatever the thread holds at the end of a wait, it held all through it.
void note_wait_in_holds(Ledger& ledger, Ref<Group> waited_for, Ticks length) {
  for (Hold& hold : ledger.holds) {
    if (hold.address.load() == 0) continue;
    hold.make_detailed();
    if (length >= hold.nested_wait / 2) hold.nested_group = waited_for;
    hold.nested_wait = hold.nested_wait + length;
  }
}

}  // namespace

void note_scheduling(Group& group) {
  const long policy = sys::call(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;
  auto& used =
      policy == SCHED_FIFO || policy == SCHED_RR ? group.used_in_real_time : group.used_normally;
  if (used.load() == 0) used.store(1);
}

Acquisition::Acquisition(const Request& request) : request_(request) {
  if (!visit_) return;
  // What began before a pause has to be followed through it: a wait for an annotated lock, which
  // spans calls, and a hold that is taken again.
  const Wait& announced = visit_->annotated_wait;
  const bool is_announced =
      announced.phase.load() == Wait::Phase::waiting && announced.address == request.lock.address;
  is_counted_ = is_announced || !is_paused();
  if (!is_counted_ && !is_held_by_caller()) {
    forget_holder(request.lock);
    note_lock_in_pause();
    return;
  }
  const Ref<Group> group = identify(*visit_, request_.lock, request_.return_address);
  if (!group) return;
  site_ = visit_->site(group, request_.mode, request_.return_address);
  if (site_ == nullptr) return;
  if (image.tracks_real_time) note_scheduling(arena[group]);
  if (is_counted_ && !request_.found_busy && sample_is_due(*site_)) {
    sample_ = plan_sample(*visit_, *site_);
    take_stack();
  }
}

void Acquisition::take_stack() {
  if (!stack_) stack_ = visit_->stack(request_.return_address);
  if (!stack_) stack_ = site_->call;
}

void Acquisition::begin_wait() {
  start_ = request_.busy_since ? request_.busy_since : now();
  begin_wait_in_hindsight();
}

void Acquisition::begin_wait_in_hindsight() {
  waiting_ = true;
  take_stack();
  open_wait(*visit_, site_->key.group(), request_.lock.address, request_.mode, stack_, start_,
            request_.has_deadline);
  // Last, so that the lock's cache line comes to us once for this and for the real call.
  const Notes& notes = request_.lock.notes;
  notes.waiters->join(start_);
  visit_->wait.holder = notes.holder->load();
  if (trace::is_watching_waits()) {
    holder_ = thread_holding(request_.lock);
    if (trace::is_on(trace::Probe::wait_begin)) {
      trace::fire(trace::Probe::wait_begin, request_.lock,
                  {request_.mode, {}, holder_, request_.return_address});
    }
  }
  if (reporter_state() == ReporterState::not_needed_yet) launch_reporter();
}

void Acquisition::suspend_wait() {
  visit_->annotated_wait = visit_->wait;
  visit_->annotated_holder = holder_;
}

void Acquisition::resume_wait() {
  Wait& saved = visit_->annotated_wait;
  if (saved.phase.load() != Wait::Phase::waiting || saved.address != request_.lock.address) return;
  settle_wait(*visit_);
  visit_->wait = saved;
  saved.phase.store(Wait::Phase::none);
  waiting_ = true;
  start_ = saved.start.load();
  stack_ = saved.stack;
  holder_ = visit_->annotated_holder;
}

int Acquisition::finish(int result) {
  if (!visit_) return result;
  if (result == 0 || result == EOWNERDEAD) {
    acquired();
  } else if (waiting_ && result == ETIMEDOUT) {
    // One tick is left owing, so that the holder still takes its stack when it releases.
    end_wait(Wait::Phase::timed_out, now(), Ticks{1});
    settle_wait(*visit_);
  } else if (waiting_) {
    // EDEADLK or EINVAL after a failed try: nobody waited.
    request_.lock.notes.waiters->withdraw(start_);
    visit_->wait.phase.release(Wait::Phase::none);
    announce_end({}, false);
  }
  return result;
}

int Acquisition::finish_try(int result) {
  if (result != EBUSY) return finish(result);
  take_stack();
  visit_->tally({site_->key.group(), Measure::failed_tries, request_.mode, 0, stack_.granules, 0});
  return result;
}

void Acquisition::end_wait(Wait::Phase outcome, Ticks end, Ticks keep) {
  Wait& wait = visit_->wait;
  wait.blame = request_.lock.notes.waiters->leave(end, keep);
  wait.holder = request_.lock.notes.holder->load();
  wait.end.release(end);
  wait.phase.release(outcome);
  if (end - start_ > kShortWait) note_wait_in_holds(*visit_, site_->key.group(), end - start_);
  waiting_ = false;
  announce_end(elapsed(start_, end), outcome == Wait::Phase::acquired);
}

void Acquisition::announce_end(Ticks waited, bool has_acquired) const {
  if (trace::is_on(trace::Probe::wait_end)) {
    trace::fire(trace::Probe::wait_end, request_.lock,
                {request_.mode, waited, holder_, request_.return_address, has_acquired ? 1U : 0U});
  }
}

/// Waiters that have not woken yet are the previous holder's doing, up to this moment.
Ticks Acquisition::charge_previous_holder() {
  const Notes& notes = request_.lock.notes;
  const Ticks at = now();
  if (request_.mode == Mode::exclusive || glibc::readers_of(request_.lock) == 1) {
    if (const Ticks amount = notes.waiters->take(at)) {
      record_blame(*visit_, site_->key.group(), notes.holder->load(), {}, amount);
    }
  }
  return at;
}

void Acquisition::acquired() {
  const Lock& lock = request_.lock;
  Ledger& ledger = *visit_;
  if (is_counted_) site_->acquisitions.increment();
  if (request_.mode == Mode::exclusive) note_owner(*lock.notes.stamp, *site_);

  Ticks start{};
  std::uint32_t weight = 0;
  const bool has_waited = waiting_;
  if (has_waited) {
    const Ticks end = now();
    end_wait(Wait::Phase::acquired, end, {});
    site_->is_contended = true;
    // After a short wait the other thread is close behind, and timing this hold would make it wait
    // in turn. So the hold is like any other that is not in the sample.
    if (end - start_ > kShortWait || site_->sample_level == 0 || !site_->is_brief) {
      start = end;
      weight = 1;
      ++site_->sample_due;
    }
  }

  Hold* hold = ledger.held.find(lock.address);
  if (hold != nullptr) {
    const bool can_be_relocked = request_.mode == Mode::shared ||
                                 lock.type.primitive == layout::Primitive::custom ||
                                 (lock.type.primitive == layout::Primitive::mutex &&
                                  lock.type.variety == PTHREAD_MUTEX_RECURSIVE);
    if (can_be_relocked && arena[hold->site].key.group_and_mode == site_->key.group_and_mode) {
      hold->make_detailed();
      ++hold->relocks;
      if (!start && is_counted_) ++site_->sample_due;
      return;
    }
    ledger.held.remove(*hold);  // It was released behind our back.
  }

  const bool has_waiters = lock.notes.waiters->any();
  if (!has_waited && has_waiters) start = charge_previous_holder();
  const StackRef acquired_at = stack_ ? stack_ : site_->call;
  // Readers let in together must all still find the writer that kept them waiting.
  if (request_.mode == Mode::exclusive || !has_waiters) lock.notes.holder->store(acquired_at);

  hold = ledger.held.add(lock.address, ledger.slab);
  if (hold == nullptr) {
    arena.header().losses.figures.fetch_add(1);
    return;
  }
  hold->site = site_->self;
  hold->acquired_at = acquired_at;
  hold->beat = current_beat();
  const bool is_sampled = weight == 0 && sample_.next_gap != 0;
  if (is_sampled || start) {
    hold->make_detailed();
    hold->start = start ? start : now();
    hold->weight = is_sampled ? commit_sample(ledger, *site_, sample_, hold->start) : weight;
  }
}

}  // namespace mutrace
