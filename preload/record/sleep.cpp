#include "preload/record/sleep.hpp"

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "preload/base/cancellation.hpp"
#include "preload/record/crossings.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/waits.hpp"
#include "preload/record/wakers.hpp"
#include "preload/trace/probes.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

using Phase = Wait::Phase;

Placed<Gate> gate_for(Call& call) {
  return call->records.part_at(call.lock.address, &AddressRecord::gate, call->slab);
}

std::uint64_t bit_of(const ThreadState& thread) { return std::uint64_t{1} << thread.serial % 64; }

/// Empty if the thread has not slept on that group of late.
Ledger::Slept slept_on(const Ledger& ledger, Ref<Group> group) {
  const auto* const known = std::ranges::find(ledger.slept, group, &Ledger::Slept::group);
  return known != ledger.slept.end() ? *known : Ledger::Slept{};
}

void note_slept(Ledger& ledger, Ledger::Slept slept) {
  const Ref<Group> group = slept.group;
  for (Ledger::Slept& each : ledger.slept) {
    std::swap(each, slept);
    if (!slept.group || slept.group == group) break;
  }
}

/// The group that a semaphore is counted in as well, for as long as it may be a lock.
Ref<Group> twin_for(Call& call, Gate& gate, const Site& site) {
  Ref<Group> as_lock = gate.as_lock.acquire();
  if (!as_lock && gate.is_no_lock.load() == 0)
    gate.as_lock.release(as_lock = twin_of(call, site.key.group(), Kind::held_semaphore));
  return as_lock;
}

/// The thread has a semaphore now, and may be going to post it. It has `slept_at` that stack, if
/// any.
void note_taken(Call& call, Gate& gate, const Site& taken, StackRef slept_at, Ticks slept) {
  Ledger& ledger = *call;
  if (gate.is_no_lock.load() != 0) return ledger.claimed.end(call.lock.address);
  const Ref<Group> as_lock = twin_for(call, gate, taken);
  Site* const site = as_lock ? ledger.site(as_lock, Mode::exclusive, call.caller) : nullptr;
  if (site == nullptr) return;
  const Sample sample = !slept_at && sample_is_due(*site) ? plan_sample(ledger, *site) : Sample{};
  site->acquisitions.increment();
  Hold& claim = ledger.claimed.add(call.lock.address);
  begin_hold(ledger, claim, site->self, slept_at ? slept_at : site->call, call.stack_pointer);
  if (slept_at) {
    site->is_contended = true;
    if (is_timed_after_wait(*site, slept)) time_outside_sample(claim, *site, ledger.slept_until);
  } else if (sample.next_gap != 0) {
    const Ticks start = now();
    time_hold(claim, start, commit_sample(ledger, *site, sample, start));
  }
}

/// A condition variable does not say which clock it uses. The two are decades apart.
Ticks time_past(const timespec& deadline) {
  if (image.has_mock_clock) return {};
  const auto past = [&](clockid_t clock) {
    return read_nanoseconds(clock) - nanoseconds_in(deadline);
  };
  const std::int64_t nearest =
      std::min(past(CLOCK_REALTIME), past(CLOCK_MONOTONIC),
               [](std::int64_t a, std::int64_t b) { return std::abs(a) < std::abs(b); });
  return ticks_in(std::max<std::int64_t>(nearest, 0));
}

/// One call that may sleep.
class Sleep {
 public:
  Sleep(Call& call, const SleepRequest& request, Site& site, Placed<Gate> gate, StackRef stack)
      : call_(call),
        request_(request),
        site_(site),
        gate_(*gate.pointer),
        stack_(stack),
        start_(now()) {
    site.acquisitions.increment();
    begin(gate.ref);
  }

  Retake end(int result) {
    if (wait_ == nullptr) return {};
    const Ticks end = now();
    const bool timed_out = result == ETIMEDOUT;
    Retake retake{};
    if (kind() == Kind::condition) {
      const bool is_overdue = timed_out && request_.deadline != nullptr;
      retake = finish_retake(
          gate_, {start_, end, timed_out, is_overdue ? time_past(*request_.deadline) : Ticks{}});
    }
    leave(result == EAGAIN ? Phase::none
          : timed_out      ? Phase::timed_out
                           : Phase::acquired,
          end - retake.length);
    if (kind() == Kind::semaphore && result == 0)
      note_taken(call_, gate_, site_, stack_, end - start_);
    return retake;
  }

 private:
  [[nodiscard]] Kind kind() const { return call_.lock.type.kind; }
  [[nodiscard]] Ref<Group> group() const { return site_.key.group(); }

  void begin(Ref<Gate> gate) {
    if (!stack_) stack_ = call_.stack();
    if (call_->woken.address == call_.lock.address) call_->woken = {};
    gate_.sleeper_bit.store(bit_of(call_.thread));
    if (kind() == Kind::semaphore) gate_.sleeper_call.store(call_.caller);
    is_inside_lock_wait_ = is_waiting_for_a_lock(call_.thread);
    wait_ = open_wait(call_, site_.key, stack_, start_, request_.has_deadline);
    if (wait_ == nullptr) return;
    if (request_.has_deadline) note_try(*call_, *wait_, gate_.woken_at.load().bits());
    // A shared one may have been taken by a process that we do not see.
    const Ref<Group> as_lock = kind() != Kind::semaphore             ? Ref<Group>{}
                               : call_.lock.type.is_process_shared() ? twin_for(call_, gate_, site_)
                                                                     : gate_.as_lock.acquire();
    // A thread that takes it twice is waiting for another to post.
    if (as_lock && !is_inside_lock_wait_ && call_->claimed.find(call_.lock.address) == nullptr) {
      wait_as_lock_ = open_wait(call_, Site::Key::of(as_lock, Mode::exclusive, 0), stack_, start_,
                                request_.has_deadline);
    }
    const bool is_like_mutex = request_.value == layout::kTakenWithSleepers;
    if (kind() == Kind::futex && !is_like_mutex) call_->tally_later(group(), measure::OddSleeps{});
    gate_.is_like_mutex.store(is_like_mutex ? 1 : 0);
    gate_.group.store(wait_as_lock_ != nullptr ? as_lock : group());
    note_sleep_for_sampler(call_, gate_, stack_, start_);
    gate_.owed.join(start_);
    if (gate_.sleepers.join(start_) > 0 && kind() != Kind::futex)
      call_->tally_later(group(), measure::CrowdedWaits{});
    if (kind() != Kind::condition) return;
    // Last, since a signal that comes before glibc has counted us wakes nobody.
    wait_->wakeups = {gate.granules};
    for (auto seen = gate_.count.load();
         !gate_.count.replace(seen, {seen.asleep + 1, seen.woken});) {
    }
  }

  void leave(Phase outcome, Ticks end) {
    if (const Ticks spell = gate_.sleepers.leave(end); spell && kind() != Kind::futex)
      call_->tally_later(group(), measure::CrowdedTime{}, 1, spell, spell);
    const bool is_lock = wait_as_lock_ != nullptr && gate_.as_lock.load();
    if (outcome == Phase::acquired && gate_.woken_at.acquire() >= start_) {
      note_waker(is_lock, end);
    } else {
      // What is owed stays for the next waker, who may have had the lock all the while.
      gate_.owed.withdraw(outcome == Phase::none ? start_ : end);
      if (outcome == Phase::acquired && kind() == Kind::condition &&
          call_.lock.type.is_process_shared())
        call_->woken = {call_.lock.address, call_.caller, {group(), stack_}, elapsed(start_, end)};
    }
    if (outcome != Phase::none) {
      if (is_inside_lock_wait_) call_->slept_inside_waits.add(elapsed(start_, end));
      note_slept(*call_, {group(), stack_});
      call_->slept_until = end;
    }
    if (wait_as_lock_ != nullptr)
      end_wait(*call_, *wait_as_lock_, is_lock ? outcome : Phase::none, end, call_.caller);
    end_wait(*call_, *wait_, outcome, end, call_.caller);
  }

  void note_waker(bool is_lock, Ticks end) {
    const StackRef waker = gate_.waker.load();
    if (const Ticks waking = gate_.owed.leave(end); waking > Ticks{})
      call_->tally_later(gate_.group.load(), measure::PassedOn{waker, waker}, 1, waking);
    call_->handovers.copy(gate_.handovers);
    const Ticks length = elapsed(start_, end);
    if (is_inside_lock_wait_) return;
    Ledger::Waking& woken = kind() == Kind::semaphore ? call_->woken_on_semaphore : call_->woken;
    woken = {call_.lock.address,     call_.caller,      {group(), stack_}, length,
             gate_.waker_bit.load(), gate_.trail.load()};
    if (kind() == Kind::condition && arena.header().generated.was_met.load() != 0)
      call_->tally_later(group(), measure::WokenFrom{stack_, waker}, 1, length);
    const StackRef slept_at = gate_.waker_slept_at.load();
    if (!slept_at || is_lock) return;
    // A pool that shuts down passes the word along, each worker having slept until just then.
    if (slept_at != stack_ || ++call_->wakes_by_peers > 2 ||
        gate_.waker_was_up_for.load() > length / 50)
      call_->tally_later(group(), measure::Woken{stack_, slept_at, call_->tag()}, 1, length);
  }

  Call& call_;
  const SleepRequest& request_;
  Site& site_;
  Gate& gate_;
  StackRef stack_;
  Ticks start_;
  Wait* wait_ = nullptr;
  Wait* wait_as_lock_ = nullptr;
  bool is_inside_lock_wait_ = false;
};

/// A post by a thread that took the semaphore ends a hold. Returns where that began.
StackRef note_posted(Call& call, Gate& gate) {
  Hold* const claim = call->claimed.find(call.lock.address);
  const Ref<Group> group = gate.as_lock.acquire();
  if (claim == nullptr || !claim->site || !group) {
    if (gate.is_no_lock.load() != 0) return {};
    // What went before was then chance, as the first post was another process's.
    if (group && call.lock.type.is_process_shared()) call->tally_later(group, measure::OddSleeps{});
    gate.is_no_lock.store(1);
    gate.as_lock.store({});
    return {};
  }
  const StackRef stack = claim->acquired_at;
  if (const std::uint64_t beat = current_beat(); is_worth_recording(*claim, beat)) {
    record_hold(*call, *claim, now(), beat);
    call->tally_later(group, measure::Releases{});
  }
  call->claimed.remove(*claim);
  if (arena[group].standing.load() < Standing::lock) arena[group].standing.store(Standing::lock);
  return stack;
}

void note_like_taker(Ledger& ledger, const Ledger::Waking& woken) {
  ledger.tally_later(woken.at.group, measure::LikeTaker{woken.at.stack, ledger.tag()}, 1,
                     woken.length);
}

/// The taker of a lock wakes the next when it is done, and the worker of a pool does not.
void note_wake_by_woken(Call& call, const Gate& gate, Ref<Group> group) {
  const Ledger::Waking woken = std::exchange(call->woken, {});
  if (call.lock.type.kind == Kind::futex) {
    call->tally_later(group, measure::Releases{});
  } else if (const Hold* const hold = call->held.find(gate.mutex.load());
             hold != nullptr && hold->site &&
             arena[hold->site].key.return_address == woken.caller) {
    // It has not left the wait's own critical section, as when it takes from a bounded queue.
    return;
  }
  // A thread that is told to stop answers the one that waits for that.
  const bool is_answer = gate.sleepers.count() > 0 && gate.sleeper_bit.load() == woken.waker;
  if (!is_answer || std::exchange(call->has_answered, true)) note_like_taker(*call, woken);
}

/// Where each sleeper has a semaphore of its own, nothing shows which wait for the same thing. But
/// a lock goes round: a wake comes back to a thread by way of others, and goes on to a third. In a
/// pipeline it never comes back, and a server wakes the client that woke it.
void pass_on_trail(Call& call, Gate& gate) {
  const std::uint64_t own = bit_of(call.thread);
  Ledger::Waking& woken = call->woken_on_semaphore;
  if (woken.caller != gate.sleeper_call.load()) woken = {};
  gate.trail.store(woken.trail | own);
  const bool goes_round = (woken.trail & own) != 0 && woken.waker != gate.sleeper_bit.load();
  if (goes_round && woken.length) note_like_taker(*call, woken);
  woken.length = {};
}

void blame_waker(Call& call, Gate& gate, StackRef acquired_at, Ticks at) {
  Ledger& ledger = *call;
  const Ref<Group> group = gate.group.load();
  const StackRef stack = call.stack();
  const std::uint32_t sleepers = gate.owed.count();
  const Ticks owed = std::max(gate.owed.take(at), Ticks{});
  const Ticks previous = gate.woken_at.load();
  const Ticks start = std::max(at - owed / std::max(sleepers, 1U), previous);
  Ticks own = owed;
  ledger.handovers.for_each_within(start, at, [&](StackRef earlier, Ticks length) {
    ledger.tally_later(group, measure::PassedOn{earlier, stack}, 1, length * sleepers);
    own = own - length * sleepers;
  });
  ledger.tally_later(group, measure::Blame{acquired_at, stack}, 1, own);

  const Ledger::Slept here = slept_on(ledger, group);
  gate.waker_slept_at.store(here.group ? here.stack : ledger.slept[0].stack);
  gate.waker_was_up_for.store(elapsed(ledger.slept_until, at));
  gate.waker.store(stack);
  gate.waker_bit.store(bit_of(call.thread));
  gate.handovers.copy(ledger.handovers);
  gate.handovers.add(stack, at, start);
  gate.woken_at.release(at);

  if (sleepers == 0) return;
  ledger.retries.has_woken_another = true;
  if (here.group && arena[group].has_peers.load() == 0) arena[group].has_peers.store(1);
  note_wake_for_sampler(call, gate, stack, sleepers, previous, start, at);
  if (trace::keeps_timeline() && is_on_timeline(arena[group])) {
    using Event = layout::Ring::Event;
    ledger.log_event({at - own / sleepers, at, call.lock.address, group, acquired_at, stack, 0, 0,
                      Event::kHold | Event::kStartUnknown},
                     own);
  }
  if (trace::is_on(trace::Probe::contended_release) && is_known_lock(arena[group])) {
    trace::fire(trace::Probe::contended_release, call.lock.address, arena[group].type.kind,
                {Mode::exclusive, own, call.thread.tid, call.caller, sleepers});
  }
}

/// A wake ends a hold only for a semaphore that the thread has taken. Any other has the place of
/// the thread's own sleep there, by which the reporter tells peers from a producer.
void log_wake(Call& call, const Gate* gate, Ref<Group> group) {
  using Event = layout::Ring::Event;
  const Hold* const claim = call->claimed.find(call.lock.address);
  Event event{.address = call.lock.address,
              .group = group,
              .stack = slept_on(*call, group).stack,
              .traits = Event::kHold | Event::kStartUnknown};
  if (gate != nullptr && gate->as_lock.load() && claim != nullptr && claim->site)
    event = Event::of(*claim, arena[claim->site].key, claim->start, {});
  event.released_at = call.stack();
  event.end = now();
  log_crossing(*call, event);
}

}  // namespace

int sleep_in(Call& call, const SleepRequest& request, Retake* retake) {
  // The frames above a futex call are all that says what it is for.
  const bool goes_by_stack = call.lock.type.kind == Kind::futex;
  Site* site = nullptr;
  StackRef stack{};
  if (call && !goes_by_stack) {
    site = find_site(call, Mode::exclusive);
  } else if (call && !is_waiting_for_a_lock(call.thread)) {
    site = find_site_by_stack(call, stack = call.stack());
  }
  const Placed<Gate> gate = site != nullptr ? gate_for(call) : Placed<Gate>{};
  if (!gate) {
    if (site != nullptr) arena.header().losses.calls.fetch_add(1);
    call.leave();
    return request.real_call();
  }
  // A thread that only sleeps has no release at which to settle.
  if (call.lock.type.kind != Kind::condition) settle(*call);
  Sleep sleep(call, request, *site, gate, stack);
  const auto finish = [&](int result) {
    const Retake found = call ? sleep.end(result) : Retake{};
    if (retake != nullptr) *retake = found;
    call.leave();
    return result;
  };
  return finish(unless_unwound(request.real_call, [&] { finish(ECANCELED); }));
}

void record_taken(Call& call) {
  Site* const site = call ? find_site(call, Mode::exclusive) : nullptr;
  if (site == nullptr) return;
  site->acquisitions.increment();
  if (const Placed<Gate> gate = gate_for(call)) note_taken(call, *gate.pointer, *site, {}, {});
}

void record_wake(Call& call, bool wakes_all) {
  if (!call) return;
  const Kind kind = call.lock.type.kind;
  Gate* const gate = kind == Kind::semaphore
                         ? gate_for(call).pointer
                         : call->records.part_if_any(call.lock.address, &AddressRecord::gate);
  const Ref<Group> group = kind != Kind::futex ? identify(call)
                           : gate != nullptr   ? gate->group.load()
                                               : Ref<Group>{};
  if (!group) return;
  const bool is_heard = gate != nullptr && gate->sleepers.count() > 0;
  const bool is_shared = call.lock.type.is_process_shared();
  const bool crosses = is_shared && call.lock.occupancy().may_have_sleepers;
  if (wakes_all) {
    call->tally_later(group, measure::Broadcasts{is_shared});
  } else {
    call->tally_later(
        group, measure::Signals{is_heard || crosses ? measure::Heard::yes : measure::Heard::no,
                                kind, is_shared});
  }
  if (crosses) log_wake(call, gate, group);
  if (gate == nullptr) return;

  const StackRef acquired_at = kind == Kind::semaphore ? note_posted(call, *gate) : StackRef{};
  if (kind == Kind::semaphore) {
    if (gate->owed.any()) pass_on_trail(call, *gate);
  } else if (call->woken.address == call.lock.address) {
    note_wake_by_woken(call, *gate, group);
  }
  if (!gate->owed.any()) return;
  const Ticks at = now();
  if (kind == Kind::condition) note_woken(*gate, wakes_all, at);
  blame_waker(call, *gate, acquired_at, at);
}

}  // namespace mutrace
