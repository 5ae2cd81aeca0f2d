#include "preload/record/acquire.hpp"

#include "preload/base/cancellation.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/waits.hpp"

namespace mutrace {
namespace {

using Phase = Wait::Phase;

bool is_success(int result) { return result == 0 || result == EOWNERDEAD; }

/// The record of one request. All that can be looked up is, before the real call, so that little is
/// left to do inside the program's critical section.
class Acquisition {
 public:
  Acquisition(Call& call, const Request& request, Site& site)
      : call_(call),
        request_(request),
        site_(site),
        wait_(open_wait_for(*call, call.lock.address)) {
    if (wait_ != nullptr) {
      stack_ = wait_->stack;
    } else if (request.held_since) {
      take_stack();
    } else if (!call.is_in_pause && !request.found_busy && sample_is_due(site)) {
      sample_ = plan_sample(*call, site);
      take_stack();
    }
  }

  int run() {
    if (request_.patience != Patience::none && call_.lock.has(LockView::kMayNotBeTried)) {
      return finish(peek_and_block());
    }
    const int tried = request_.found_busy ? EBUSY : request_.try_lock();
    if (tried != EBUSY) return finish(tried);
    if (request_.patience == Patience::none) {
      take_stack();
      if (!call_.is_in_pause) call_->tally(site_.key.group(), measure::FailedTries{stack_});
      return tried;
    }
    begin_wait(request_.busy_since ? request_.busy_since : now(), request_.charged.has_value());
    return finish(block());
  }

 private:
  void take_stack() {
    if (!stack_) stack_ = call_.stack();
    if (!stack_) stack_ = site_.call;
  }

  /// A spin loop may announce the same wait on each turn.
  void begin_wait(Ticks start, bool is_late = false) {
    if (wait_ != nullptr) return;
    take_stack();
    wait_ =
        open_wait(call_, site_.key, stack_, start, request_.patience == Patience::until_deadline);
    if (wait_ != nullptr) wait_->is_late = is_late ? 1 : 0;
  }

  /// Cancellation, or a longjmp from a signal handler, may never let the real call return.
  int block() {
    return unless_unwound(request_.block, [this] {
      finish(ETIMEDOUT);
      call_.leave();
    });
  }

  /// A lock that is taken just after the peek shows in its bytes that we slept.
  int peek_and_block() {
    const LockView& lock = call_.lock;
    if (lock.has(LockView::kRetakable) && call_->held.find(lock.address) != nullptr) {
      return request_.block();
    }
    const bool goes_by_turns = lock.has(LockView::kShowsNothing);
    const Ticks start = now();
    const std::uint32_t turns = goes_by_turns ? lock.notes.turns->load() : 0;
    if (goes_by_turns ? turns % 2 != 0 : !lock.occupancy().is_free) begin_wait(start);
    const int result = block();
    const auto has_waited = [&] {
      return goes_by_turns ? lock.notes.turns->load() != turns : lock.occupancy().was_slept_for;
    };
    if (call_ && (result == ETIMEDOUT || (result == 0 && has_waited()))) begin_wait(start, true);
    return result;
  }

  int finish(int result) {
    if (!call_ || result == kStillWaiting) return result;
    if (is_success(result)) {
      acquired();
    } else if (wait_ != nullptr && result == kPassed) {
      site_.acquisitions.increment();
      end_wait(*call_, *wait_, Phase::acquired, now(), call_.caller);
      settle_waits(*call_);
    } else if (wait_ != nullptr) {
      // With EDEADLK or EINVAL after a failed try, nobody waited.
      end_wait(*call_, *wait_, result == ETIMEDOUT ? Phase::timed_out : Phase::none, now(),
               call_.caller);
      settle_waits(*call_);
    }
    return result;
  }

  /// Waiters that have not woken yet are the previous holder's doing, up to this moment.
  Ticks charge_previous_holder() {
    const Notes& notes = call_.lock.notes;
    const Ticks at = now();
    if (request_.mode == Mode::exclusive || call_.lock.occupancy().readers == 1) {
      if (const Ticks amount = notes.waiters->take(at)) {
        call_->tally(site_.key.group(), measure::Blame{notes.holder->load()}, 1, amount);
      }
    }
    return at;
  }

  /// Returns the time if the hold is to be timed from then.
  Ticks finish_wait() {
    const Ticks end = now();
    const Ticks length = end - wait_->start.load();
    end_wait(*call_, *wait_, Phase::acquired, end, call_.caller);
    if (request_.charged) wait_->blame = wait_->blame - *request_.charged;
    site_.is_contended = true;
    // After a short wait the other thread is close behind, and timing this hold would make it wait
    // in turn. So the hold is like any other that is not in the sample.
    if (length <= kShortWait && site_.sample_level > 0 && site_.is_brief) return {};
    ++site_.sample_due;
    return end;
  }

  /// Whether the thread had the lock already, and so begins no hold.
  bool retake() {
    Hold* const hold = call_->held.find(call_.lock.address);
    if (hold == nullptr) return false;
    if (hold->is_open() &&
        (request_.mode == Mode::shared || call_.lock.has(LockView::kRetakable)) &&
        arena[hold->site].key.group_and_mode == site_.key.group_and_mode) {
      hold->make_detailed();
      ++hold->relocks;
      return true;
    }
    call_->held.remove(*hold);  // It was released behind our back.
    return false;
  }

  void acquired() {
    const Notes& notes = call_.lock.notes;
    if (!call_.is_in_pause) site_.acquisitions.increment();
    if (request_.mode == Mode::exclusive) note_owner(call_.thread, *notes.stamp, site_);

    const bool has_waited = wait_ != nullptr && wait_->role.load() == Wait::Role::contention;
    Ticks start = wait_ != nullptr ? finish_wait() : request_.held_since;
    const bool counts_once = static_cast<bool>(start);
    if (retake()) {
      if (!counts_once && !call_.is_in_pause) ++site_.sample_due;
      return;
    }

    const bool has_waiters = notes.waiters->any();
    if (call_.lock.has(LockView::kShowsNothing)) notes.turns->store(notes.turns->load() | 1);
    if (!has_waited && !request_.held_since && has_waiters) start = charge_previous_holder();
    const StackRef acquired_at = stack_ ? stack_ : site_.call;
    // Readers let in together must all still find the writer that kept them waiting.
    if (request_.mode == Mode::exclusive || !has_waiters) notes.holder->store(acquired_at);

    Hold* const hold = call_->held.add(call_.lock.address, call_->slab);
    if (hold == nullptr) {
      arena.header().losses.figures.fetch_add(1);
      return;
    }
    hold->site = site_.self;
    hold->acquired_at = acquired_at;
    hold->stack_pointer = call_->sampling.halve(call_.stack_pointer);
    hold->beat = current_beat();
    const bool is_sampled = !counts_once && sample_.next_gap != 0;
    if (is_sampled || start) {
      hold->make_detailed();
      hold->start = start ? start : now();
      hold->weight = is_sampled    ? commit_sample(*call_, site_, sample_, hold->start)
                     : counts_once ? 1
                                   : 0;
    }
  }

  Call& call_;
  const Request& request_;
  Site& site_;
  Wait* wait_;
  StackRef stack_{};
  Sample sample_{};
};

}  // namespace

int acquire(Call& call, const Request& request) {
  if (Site* const site = call ? find_site(call, request.mode) : nullptr) {
    return Acquisition(call, request, *site).run();
  }
  call.leave();
  const int result = request.patience != Patience::none ? request.block()
                     : request.found_busy               ? EBUSY
                                                        : request.try_lock();
  if (call.is_in_pause && is_success(result)) forget_holder(call.lock);
  return result;
}

}  // namespace mutrace
