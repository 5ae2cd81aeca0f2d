#pragma once

// The one quick path for locks, inlined into the exported functions. It applies to a lock with a
// valid stamp, at a call that this thread has made before and inside the same locks, for a hold
// that is not to be timed. It reads no clock, and writes only the lock's notes and a few cache
// lines of the thread's.
//
// Each call gets two goes at it. The `kFirstGo` is in the exported function itself. It looks in one
// slot of each table, and so needs no loop and no saved register.
//
// locks/family.hpp says what a `Family` has to offer.

#include <cstdint>

#include "preload/record/acquire.hpp"
#include "preload/record/failed_tries.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/waits.hpp"

namespace mutrace::quick {

enum class Tried {
  not_yet,
  /// The lock is taken, and nothing is recorded yet. After `marked`, Family::block() must follow.
  busy,
  marked,
  /// The thread has it, but nothing is recorded yet.
  unrecorded,
  // These are all done.
  refused,
  acquired,
};

/// Also false after a fork, when the thread's pointers lead into the parent's arena. All else in
/// this file needs the path to be open.
[[gnu::always_inline]] inline bool is_open(const ThreadState& thread, bool for_inlined = false) {
  return thread.quick_epoch == (for_inlined ? recording.inline_epoch : recording.quick_epoch).own();
}

[[gnu::always_inline]] inline bool is_paused() { return recording.header->window.is_paused(); }

template <typename Family>
[[gnu::always_inline]] inline bool has_notes_inside(typename Family::Object* lock) {
  return Family::kIsInlined || (Family::has_notes(lock) && image.may_stamp);
}

/// Wherever they are. Empty if there are none.
template <typename Family, bool kFirstGo>
[[gnu::always_inline]] inline Notes notes_of(Ledger& ledger, typename Family::Object* lock) {
  if (has_notes_inside<Family>(lock)) return Family::notes_in(lock);
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  AddressRecord* const record =
      kFirstGo ? ledger.records.recent(address) : ledger.records.if_any(address);
  return record != nullptr ? record->notes_for(Family::kKind) : Notes{};
}

template <typename Family, Patience kPatience>
inline constexpr Tried kBusy = (kPatience == Patience::endless) && Family::kBlocksInline
                                   ? Tried::marked
                                   : Tried::busy;

/// Gives EBUSY where the result is to be kBusy.
template <typename Family, Patience kPatience>
[[gnu::always_inline]] inline int try_or_mark(typename Family::Object* lock) {
  if (kPatience == Patience::none && Family::looks_taken(lock)) return EBUSY;
  const int result = Family::try_lock(lock);
  if constexpr (kBusy<Family, kPatience> == Tried::marked) {
    if (result != 0) [[unlikely]] {
      return Family::mark_as_awaited(lock);
    }
  }
  return result;
}

template <typename Family, Patience kPatience, bool kFirstGo>
[[gnu::always_inline]] inline Tried acquire_in_pause(Ledger& ledger,
                                                     typename Family::Object* lock) {
  // A hold from before the pause has to know if it is taken again.
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  if ((kFirstGo && !Family::kIsInlined) || (Family::kMayBeRetaken && ledger.may_hold(address)) ||
      recording.header->handshake.has_dead_reporter()) {
    return Tried::not_yet;
  }
  if (const int result = try_or_mark<Family, kPatience>(lock); result != 0) {
    if (result != EBUSY) return Tried::not_yet;
    return kPatience == Patience::none ? Tried::refused : kBusy<Family, kPatience>;
  }
  const Notes notes = notes_of<Family, false>(ledger, lock);
  if (Family::kIsInlined || notes.stamp != nullptr) notes.forget_holder();
  return Tried::acquired;
}

[[gnu::always_inline]] inline void begin_hold(Hold& hold, std::uintptr_t address, Site& site,
                                              const layout::Header& header) {
  hold.address.store(address);
  signal_fence();
  hold.beat = header.beat.latest.load();
  static_assert(offsetof(Site, call) - offsetof(Site, self) == sizeof site.self &&
                offsetof(Hold, acquired_at) - offsetof(Hold, site) == sizeof hold.site);
  __builtin_memcpy(reinterpret_cast<std::byte*>(&hold) + offsetof(Hold, site),
                   reinterpret_cast<std::byte*>(&site) + offsetof(Site, self),
                   2 * sizeof hold.site);
  // One store clears `relocks` too, which a mutex at the address of an annotated lock can leave.
  static_assert(offsetof(Hold, relocks) - offsetof(Hold, stack_pointer) ==
                sizeof hold.stack_pointer);
  const std::uint64_t low_half = static_cast<std::uint32_t>(callers_stack_pointer());
  __builtin_memcpy(reinterpret_cast<std::byte*>(&hold) + offsetof(Hold, stack_pointer), &low_half,
                   sizeof low_half);
  site.acquisitions.increment();
}

/// For a thread that has a hold on the lock.
template <typename Family>
[[gnu::always_inline]] inline bool relock(const ThreadState& thread, typename Family::Object* lock,
                                          Site& site, Hold& own) {
  if (!Family::kMayBeRetaken || !Family::is_retakable(lock, thread.tid) ||
      !is_hold_for(own, site) || Family::try_lock(lock) != 0)
    return false;
  ++own.relocks;
  ++site.sample_due;
  site.acquisitions.increment();
  return true;
}

/// For a call that can begin no hold here, but may be a try that mostly fails.
template <typename Family, Patience kPatience>
[[gnu::always_inline]] inline Tried try_only(typename Family::Object* lock, const Site& site) {
  if (kPatience != Patience::none) return Tried::not_yet;
  FailedTries* const tries = FailedTries::under_way_at(site);
  if (tries == nullptr) return Tried::not_yet;
  const int result = try_or_mark<Family, kPatience>(lock);
  if (result != EBUSY) return result == 0 ? Tried::unrecorded : Tried::not_yet;
  tries->count();
  return Tried::refused;
}

template <typename Family, Patience kPatience>
[[gnu::always_inline]] inline Tried take(const ThreadState& thread, typename Family::Object* lock,
                                         Notes notes, Site& site, Hold& slot) {
  if (const int result = try_or_mark<Family, kPatience>(lock); result != 0) [[unlikely]] {
    if (result != EBUSY) return Tried::not_yet;
    return kPatience == Patience::none && FailedTries::count_at(site) ? Tried::refused
                                                                      : kBusy<Family, kPatience>;
  }
  // Readers run side by side, and the note may lie in a cache line that they need not write.
  if (Family::kMode == Mode::exclusive || notes.holder->own() != site.call)
    notes.holder->store(site.call);
  begin_hold(slot, reinterpret_cast<std::uintptr_t>(lock), site, *recording.header);
  if (Family::kMode == Mode::exclusive) note_owner(thread, *notes.stamp, site);
  return Tried::acquired;
}

/// For a thread that holds some lock. Null if there is no slot at hand.
template <bool kFirstGo>
[[gnu::always_inline]] inline Hold* slot_inside_others(Ledger& ledger, std::uintptr_t address) {
  if (!kFirstGo) return ledger.free_slot_near_home(address);
  Hold& home = ledger.holds[layout::Thread::home_of(address)];
  return ledger.holds[0].address.own() != address && home.address.own() == 0 ? &home : nullptr;
}

template <typename Family, Patience kPatience = Patience::none, bool kFirstGo = false>
[[gnu::always_inline]] inline Tried acquire(const ThreadState& thread,
                                            typename Family::Object* lock, std::uintptr_t caller) {
  if (!is_open(thread, Family::kIsInlined) || !Family::may_be_tried(lock)) [[unlikely]] {
    return Tried::not_yet;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Ledger& ledger = *thread.ledgers[0];
  if (recording.header->window.is_paused_or_dozing()) [[unlikely]] {
    return is_paused() ? acquire_in_pause<Family, kPatience, kFirstGo>(ledger, lock)
                       : Tried::not_yet;
  }
  const Notes notes = notes_of<Family, kFirstGo>(ledger, lock);
  if (!Family::kIsInlined && notes.stamp == nullptr) [[unlikely]] {
    return Tried::not_yet;
  }
  Site* const site = ledger.known_site<kFirstGo>(notes.stamp->load(), address, thread.quick_epoch,
                                                 Family::kMode, caller);
  if (site == nullptr) [[unlikely]] {
    return Tried::not_yet;
  }
  const auto is_usual = [&] { return !sample_is_due(*site) && !Family::has_waiters(notes); };
  if (ledger.holds_none()) [[likely]] {
    if (is_usual()) [[likely]] {
      return take<Family, kPatience>(thread, lock, notes, *site, ledger.holds[0]);
    }
  } else if (Hold* const own = kFirstGo ? nullptr : ledger.hold_near_home(address)) {
    if (relock<Family>(thread, lock, *site, *own)) return Tried::acquired;
  } else if (Hold* const hold = slot_inside_others<kFirstGo>(ledger, address);
             hold != nullptr && is_usual() &&
             (kPatience != Patience::endless ||
              ledger.nestings.has<kFirstGo>(ledger.hash_of_nesting(address, *site)))) [[likely]] {
    const Tried tried = take<Family, kPatience>(thread, lock, notes, *site, *hold);
    if (tried == Tried::acquired) ledger.held.nested += Holds::term_of(address, site->self);
    return tried;
  }
  return try_only<Family, kPatience>(lock, *site);
}

template <typename Family, bool kIsNested>
[[gnu::always_inline]] inline bool end_hold(Ledger& ledger, typename Family::Object* lock,
                                            Notes notes, Hold& hold) {
  if (Family::kMayBeRetaken && hold.relocks != 0) [[unlikely]] {
    --hold.relocks;
    return true;
  }
  if (hold.beat != recording.header->beat.latest.load()) [[unlikely]] {
    return false;
  }
  // The next holder may be in another process, where we cannot see it.
  if (!Family::kIsInlined && notes.stamp != nullptr && Family::is_process_shared(lock)) {
    if (Family::is_awaited(lock)) return false;
    notes.holder->store({});
  }
  if (kIsNested)
    ledger.held.nested -= Holds::term_of(reinterpret_cast<std::uintptr_t>(lock), hold.site);
  hold.address.store(0);
  return true;
}

/// Ends a hold that has nothing to record, or finds that a pause has left it unrecorded. If this is
/// true, the real unlock must follow, by way of and_settle().
template <typename Family, bool kFirstGo = false>
[[gnu::always_inline]] inline bool release(const ThreadState& thread,
                                           typename Family::Object* lock) {
  if (!is_open(thread, Family::kIsInlined) || !Family::may_go_quickly(lock)) [[unlikely]] {
    return false;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Ledger& ledger = *thread.ledgers[0];
  const Notes notes = notes_of<Family, kFirstGo>(ledger, lock);
  const bool has_notes = Family::kIsInlined || notes.stamp != nullptr;
  if (has_notes ? Family::has_sleepers(lock, notes) : kFirstGo) [[unlikely]] {
    return false;
  }
  if (ledger.holds[0].address.own() == address) [[likely]] {
    return end_hold<Family, false>(ledger, lock, notes, ledger.holds[0]);
  }
  Hold* hold = &ledger.holds[layout::Thread::home_of(address)];
  if (hold->address.own() != address) [[unlikely]] {
    if (kFirstGo && !is_paused()) return false;
    hold = ledger.holds_none() ? nullptr : ledger.hold_near_home(address);
    if (hold == nullptr) {
      return is_paused() && !ledger.held.has_overflowed() &&
             (!has_notes || Family::may_be_held_by(lock, notes, thread.tid));
    }
  }
  return end_hold<Family, true>(ledger, lock, notes, *hold);
}

[[gnu::noinline]] int call_and_settle(ThreadState& thread, auto real_call) {
  const int result = real_call();
  if (const Visit visit(thread); visit) settle(*visit);
  return result;
}

/// For a real call that releases something, and after which work that was put off can be done.
[[gnu::always_inline]] inline int and_settle(ThreadState& thread, auto real_call) {
  if (thread.ledgers[0]->patience != 0) [[unlikely]] {
    return call_and_settle(thread, real_call);
  }
  return real_call();
}

}  // namespace mutrace::quick
