#pragma once

// The one quick path, inlined into the exported functions. It applies to a lock with a valid stamp,
// at a call that this thread has made before, for a hold that is not to be timed. It reads no
// clock, and writes only the lock's own cache line and two of the thread's.
//
// locks/family.hpp says what a `Family` has to offer.

#include <cstdint>

#include "preload/record/acquire.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace::quick {

enum class Tried { not_yet, busy, acquired };

/// Also false after a fork, when the thread's pointers lead into the parent's arena. All else in
/// this file needs the path to be open.
[[gnu::always_inline]] inline bool is_open(const ThreadState& thread) {
  return thread.quick_epoch == recording.quick_epoch.load();
}

[[gnu::always_inline]] inline bool is_paused() { return recording.header->window.is_paused(); }

/// Where an acquisition will be recorded, found before the lock is taken.
template <typename Family>
class Entry {
 public:
  [[gnu::always_inline]] Entry(const ThreadState& thread, typename Family::Object* lock,
                               std::uintptr_t caller)
      : address_(reinterpret_cast<std::uintptr_t>(lock)), notes_(Family::notes_in(lock)) {
    const std::uint64_t group = notes_.stamp->load().group_key(address_, thread.quick_epoch);
    Ledger& ledger = *thread.ledgers[0];
    site = ledger.site_table.find(
        {group | std::uint64_t(Family::kMode) << Site::Key::kModeShift, caller});
    hold_ = &home_slot(ledger, address_);
  }

  [[gnu::always_inline]] explicit operator bool() const {
    return site != nullptr && !sample_is_due(*site) && hold_->address.load() == 0;
  }

  [[gnu::always_inline]] void commit(const ThreadState& thread) {
    hold_->address.store(address_);
    signal_fence();
    hold_->beat = recording.header->beat.latest.load();
    hold_->site = site->self;
    notes_.holder->store(hold_->acquired_at = site->call);
    site->acquisitions.increment();
    if (Family::kMode == Mode::exclusive) note_owner(thread, *notes_.stamp, *site);
  }

  Site* site;

 private:
  std::uintptr_t address_;
  Notes notes_;
  Hold* hold_;
};

template <typename Family>
[[gnu::always_inline]] inline Tried acquire(const ThreadState& thread,
                                            typename Family::Object* lock, std::uintptr_t caller) {
  if (!is_open(thread) || !Family::may_go_quickly(lock)) [[unlikely]] {
    return Tried::not_yet;
  }
  if (is_paused()) [[unlikely]] {
    // A hold from before the pause has to know if it is taken again.
    const auto address = reinterpret_cast<std::uintptr_t>(lock);
    if ((Family::kMayBeRetaken && thread.ledgers[0]->held.may_have(address)) ||
        recording.header->handshake.has_dead_reporter() || Family::try_lock(lock) != 0) {
      return Tried::not_yet;
    }
    Family::notes_in(lock).forget_holder();
    return Tried::acquired;
  }
  Entry<Family> entry(thread, lock, caller);
  if (!entry) [[unlikely]] {
    return Tried::not_yet;
  }
  if (const int result = Family::try_lock(lock); result != 0) [[unlikely]] {
    return result == EBUSY ? Tried::busy : Tried::not_yet;
  }
  entry.commit(thread);
  return Tried::acquired;
}

/// For a lock found taken at `start`, where holds are so brief that it is probably free by the time
/// we have the stack. A wait that ends at this second try joins no waiters, is charged to the call
/// that last acquired, and adds nothing to the critical section but a few stores.
template <typename Family>
[[gnu::always_inline]] inline bool try_again(ThreadState& thread, typename Family::Object* lock,
                                             std::uintptr_t caller, Ticks start) {
  if (!is_open(thread)) return false;
  Entry<Family> entry(thread, lock, caller);
  if (!entry || !entry.site->is_brief || entry.site->sample_level == 0 ||
      trace::is_watching_waits()) {
    return false;
  }
  const Visit visit(thread);
  if (!visit || visit->open_waits > 0) return false;
  settle_waits(*visit);
  Wait& wait = visit->waits[0];
  wait.stack = visit.stack_from(caller);
  wait.group.store(entry.site->key.group());
  wait.address = reinterpret_cast<std::uintptr_t>(lock);
  wait.mode = Family::kMode;
  wait.role.store(Wait::Role::contention);
  wait.start.store(start);
  wait.end.store(now());
  wait.blame = elapsed(start, wait.end.load());
  if (Family::try_lock(lock) != 0) return false;
  wait.holder = Family::notes_in(lock).holder->load();
  entry.commit(thread);
  wait.phase.release(Wait::Phase::acquired);
  visit->has_ended_waits = true;
  return true;
}

/// Ends a hold that has nothing to record, or finds that a pause has left it unrecorded. If this is
/// true, unlock() must follow.
template <typename Family>
[[gnu::always_inline]] inline bool release(const ThreadState& thread,
                                           typename Family::Object* lock) {
  if (!is_open(thread) || !Family::may_go_quickly(lock) || Family::has_sleepers(lock))
      [[unlikely]] {
    return false;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Hold& hold = home_slot(*thread.ledgers[0], address);
  if (hold.address.load() != address) [[unlikely]] {
    return is_paused() && !thread.ledgers[0]->held.has_overflowed() &&
           Family::may_be_held_by(lock, thread.tid);
  }
  if (hold.beat != recording.header->beat.latest.load()) [[unlikely]] {
    return false;
  }
  hold.address.store(0);
  return true;
}

template <typename Family>
[[gnu::noinline]] int unlock_and_settle(typename Family::Object* lock, ThreadState& thread) {
  const int result = Family::unlock(lock);
  if (const Visit visit(thread); visit) settle_waits(*visit);
  return result;
}

template <typename Family>
[[gnu::always_inline]] inline int unlock(ThreadState& thread, typename Family::Object* lock) {
  if (thread.ledgers[0]->has_ended_waits) [[unlikely]] {
    return unlock_and_settle<Family>(lock, thread);
  }
  return Family::unlock(lock);
}

/// Whether the init of a lock with its notes inside can go unrecorded, as Call would decide.
[[gnu::always_inline]] inline bool skips_inits(const ThreadState& thread) {
  return thread.inits_while_paused >= kMostInitsWhilePaused && is_open(thread) && is_paused();
}

}  // namespace mutrace::quick
