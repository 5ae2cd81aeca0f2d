#pragma once

// The one quick path, inlined into the exported functions. It applies to a lock with a valid stamp,
// at a call that this thread has made before, for a hold that is not to be timed. It reads no
// clock, and writes only the lock's own cache line and two of the thread's.
//
// locks/family.hpp says what a `Family` has to offer.

#include <cstdint>

#include "preload/record/acquire.hpp"
#include "preload/record/addresses.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace::quick {

/// After `marked`, the inlined family's block() must follow.
enum class Tried { not_yet, busy, marked, acquired };

/// Also false after a fork, when the thread's pointers lead into the parent's arena. All else in
/// this file needs the path to be open.
[[gnu::always_inline]] inline bool is_open(const ThreadState& thread, bool for_inlined = false) {
  return thread.quick_epoch == (for_inlined ? recording.inline_epoch : recording.quick_epoch).own();
}

[[gnu::always_inline]] inline bool is_paused() { return recording.header->window.is_paused(); }

template <typename Family>
[[gnu::always_inline]] inline Tried acquire_in_pause(const ThreadState& thread,
                                                     typename Family::Object* lock) {
  // A hold from before the pause has to know if it is taken again.
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  if ((Family::kMayBeRetaken && thread.ledgers[0]->held.may_have(address)) ||
      recording.header->handshake.has_dead_reporter() || Family::try_lock(lock) != 0) {
    return Tried::not_yet;
  }
  Family::notes_in(lock).forget_holder();
  return Tried::acquired;
}

/// `kFirstTry` is the one in the exported function itself, which gives up where a site is not in
/// its home slot, and so needs no loop and no saved register.
template <typename Family, bool kWillBlock = false, bool kFirstTry = false>
[[gnu::always_inline]] inline Tried acquire(const ThreadState& thread,
                                            typename Family::Object* lock, std::uintptr_t caller) {
  if (!is_open(thread, Family::kIsInlined) || !Family::may_go_quickly(lock)) [[unlikely]] {
    return Tried::not_yet;
  }
  const layout::Header& header = *recording.header;
  if (header.window.is_paused_or_dozing()) [[unlikely]] {
    return is_paused() ? acquire_in_pause<Family>(thread, lock) : Tried::not_yet;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  const Notes notes = Family::notes_in(lock);
  Ledger& ledger = *thread.ledgers[0];
  const Site::Key key{notes.stamp->load().group_key(address, thread.quick_epoch) |
                          std::uint64_t(Family::kMode) << Site::Key::kModeShift,
                      caller};
  Site* const site = kFirstTry ? ledger.site_table.find_at_home(key) : ledger.site_table.find(key);
  Hold& hold = home_slot(ledger, address);
  if (site == nullptr || sample_is_due(*site) || hold.address.own() != 0) [[unlikely]] {
    return Tried::not_yet;
  }
  if (const int result = Family::try_lock(lock); result != 0) [[unlikely]] {
    if constexpr (kWillBlock && Family::kBlocksInline) {
      if (Family::mark_as_awaited(lock) != 0) return Tried::marked;
    } else {
      return result == EBUSY ? Tried::busy : Tried::not_yet;
    }
  }
  hold.address.store(address);
  signal_fence();
  hold.beat = header.beat.latest.load();
  static_assert(offsetof(Site, call) - offsetof(Site, self) == sizeof site->self &&
                offsetof(Hold, acquired_at) - offsetof(Hold, site) == sizeof hold.site);
  __builtin_memcpy(reinterpret_cast<std::byte*>(&hold) + offsetof(Hold, site),
                   reinterpret_cast<std::byte*>(site) + offsetof(Site, self), 2 * sizeof hold.site);
  hold.stack_pointer = static_cast<std::uint32_t>(callers_stack_pointer());
  notes.holder->store(site->call);
  site->acquisitions.increment();
  if (Family::kMode == Mode::exclusive) note_owner(thread, *notes.stamp, *site);
  return Tried::acquired;
}

/// Ends a hold that has nothing to record, or finds that a pause has left it unrecorded. If this is
/// true, unlock() must follow.
template <typename Family>
[[gnu::always_inline]] inline bool release(const ThreadState& thread,
                                           typename Family::Object* lock) {
  if (!is_open(thread, Family::kIsInlined) || !Family::may_go_quickly(lock) ||
      Family::has_sleepers(lock)) [[unlikely]] {
    return false;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Hold& hold = home_slot(*thread.ledgers[0], address);
  if (hold.address.own() != address) [[unlikely]] {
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

/// Records the init of a lock with its notes inside, if it is one more of many at that stack.
[[gnu::always_inline]] inline bool create(ThreadState& thread, const LockView& lock,
                                          std::uintptr_t caller) {
  if (!is_open(thread) || lock.notes.stamp == nullptr || is_paused() || image.is_unusual ||
      trace::is_on(trace::Probe::lock_create) || thread.ledgers[0]->held.may_have(lock.address) ||
      record_if_any(lock.address))
    return false;
  const Visit visit(thread);
  const Ledger::Birthplace* const place =
      visit ? visit->usual_birthplace(visit.stack_from(caller), lock) : nullptr;
  if (place == nullptr) return false;
  lock.notes.stamp->store(Stamp::of(place->group, lock.address, thread.epoch));
  place->births->add(1, Ticks::wrap(lock.address), Ticks::wrap(lock.address));
  return true;
}

/// The count that the destruction of a free lock adds to, if the thread has one for its group.
template <typename Family>
[[gnu::always_inline]] inline Sum* deaths_of(const ThreadState& thread,
                                             typename Family::Object* lock) {
  const std::uint64_t key = Family::notes_in(lock).stamp->load().group_key(
      reinterpret_cast<std::uintptr_t>(lock), thread.quick_epoch);
  if (key >> Stamp::kGroupBits != 0 || !Family::is_free(lock) ||
      trace::is_on(trace::Probe::lock_destroy))
    return nullptr;
  return thread.ledgers[0]->sum_of(Ref<Group>::at(key * layout::kCacheLine), measure::Deaths{});
}

/// Whether the init of a lock with its notes inside can go unrecorded, as Call would decide.
[[gnu::always_inline]] inline bool skips_inits(const ThreadState& thread) {
  return thread.inits_while_paused >= kMostInitsWhilePaused && is_open(thread) && is_paused();
}

}  // namespace mutrace::quick
