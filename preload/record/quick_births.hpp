#pragma once

// The quick path for the beginning and the end of any kind of object.

#include "preload/record/gate.hpp"
#include "preload/record/quick.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace::quick {

/// Stamps a new object, if it is one more of many at that stack. For a first use, the call is then
/// to have another go.
template <typename Family, bool kIsInit>
[[gnu::always_inline]] inline bool create(ThreadState& thread, typename Family::Object* lock,
                                          std::uintptr_t caller) {
  if (!is_open(thread) || is_paused() || image.is_unusual || !Family::may_go_quickly(lock) ||
      trace::is_on(trace::Probe::lock_create))
    return false;
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Ledger& ledger = *thread.ledgers[0];
  const Notes notes = notes_of<Family, false>(ledger, lock);
  if (notes.stamp == nullptr) return false;
  // An init may be of a lock that is held, and bytes that were copied may count waiters.
  if (kIsInit ? is_lock(Family::kKind) && ledger.may_hold(address)
              : notes.stamp->own().bits != 0 || notes.waiters->any())
    return false;
  AddressRecord* const record = ledger.records.if_any(address);
  if (record != nullptr && record->next_name.load()) return false;
  const Visit visit(thread);
  const Ledger::Birthplace* const place =
      visit ? ledger.usual_birthplace(visit.stack_from(caller), Family::type_of(lock), address)
            : nullptr;
  if (place == nullptr) return false;
  const Stamp stamp = Stamp::of(place->group, address, thread.epoch);
  if (kIsInit) {
    notes.stamp->store(stamp);
  } else if (!notes.stamp->replace_if({}, stamp)) {
    return true;
  }
  if (is_lock(Family::kKind)) notes.holder->store({});
  if (record != nullptr) renew(*record);
  place->births->add(1, Ticks::wrap(address), Ticks::wrap(address));
  return true;
}

/// Records the end of a free lock, if the thread has seen one of its group end before. If this is
/// true, the real call must follow.
template <typename Family>
[[gnu::always_inline]] inline bool destroy(const ThreadState& thread,
                                           typename Family::Object* lock) {
  if (!is_open(thread) || !Family::may_go_quickly(lock)) return false;
  Ledger& ledger = *thread.ledgers[0];
  const Notes notes = notes_of<Family, false>(ledger, lock);
  if (notes.stamp == nullptr || notes.stamp->load().bits == 0) return true;
  const Ref<Group> group = notes.stamp->load().group_if_valid(
      reinterpret_cast<std::uintptr_t>(lock), thread.quick_epoch);
  Sum* const deaths = ledger.sum_of(group, measure::Deaths{});
  if (deaths == nullptr || !Family::is_free(lock) || trace::is_on(trace::Probe::lock_destroy))
    return false;
  deaths->count.increment();
  notes.stamp->store({});
  if (is_lock(Family::kKind)) notes.holder->store({});
  return true;
}

/// Whether the init of a lock with its notes inside can go unrecorded, as Call would decide.
[[gnu::always_inline]] inline bool skips_inits(const ThreadState& thread) {
  return thread.inits_while_paused >= kMostInitsWhilePaused && is_open(thread) && is_paused();
}

}  // namespace mutrace::quick
