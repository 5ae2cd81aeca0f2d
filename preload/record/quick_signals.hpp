#pragma once

// The quick path for condition variables and semaphores: calls that wake nobody, and put nobody to
// sleep. Each function returns whether it has done all that there is to record.

#include "preload/record/gate.hpp"
#include "preload/record/quick.hpp"

namespace mutrace::quick {

/// Whether a signal would only reach sleepers that have been woken since the latest beat. A thread
/// with no CPU can get thousands of those, and they tell nothing that the first did not.
[[gnu::always_inline]] inline bool are_all_woken(const Gate& gate) {
  const layout::Wakeups::Count count = gate.count.load();
  return count.asleep > 0 && count.woken >= count.asleep &&
         gate.woken_at.load() >= Ticks::wrap(recording.header->beat.latest.load());
}

/// Before a signal, broadcast or post.
template <Kind kKind, bool kWakesAll, bool kFirstGo>
[[gnu::always_inline]] inline bool wake(const ThreadState& thread, std::uintptr_t address) {
  if (!is_open(thread)) [[unlikely]] {
    return false;
  }
  if (recording.header->window.is_paused_or_dozing()) [[unlikely]] {
    return is_paused() && !recording.header->handshake.has_dead_reporter();
  }
  Ledger& ledger = *thread.ledgers[0];
  const AddressRecord* const record =
      kFirstGo ? ledger.records.recent(address) : ledger.records.if_any(address);
  if (record == nullptr) [[unlikely]] {
    return false;
  }
  const Ref<Gate> gate = record->gate.acquire();
  if (kKind == Kind::condition && gate && ledger.woken.address == address) [[unlikely]] {
    return false;
  }
  const bool is_heard = gate && arena[gate].owed.any();
  if (is_heard && (kFirstGo || kKind != Kind::condition || !are_all_woken(arena[gate])))
    return false;

  const Ref<Group> group =
      record->sleepers_stamp.load().group_if_valid(address, thread.quick_epoch);
  const measure::Signals signals{is_heard ? measure::Heard::yes : measure::Heard::no, kKind};
  Sum* const sum =
      kWakesAll ? ledger.sum_of(group, measure::Broadcasts{}) : ledger.sum_of(group, signals);
  if (sum == nullptr || (kKind == Kind::semaphore && !gate)) [[unlikely]] {
    return false;
  }
  if (kKind == Kind::semaphore && arena[gate].is_no_lock.load() == 0) {
    Hold* const claim = ledger.claimed.latest();
    if (claim == nullptr || claim->address.own() != address ||
        claim->beat != recording.header->beat.latest.load())
      return false;
    ledger.claimed.pop(*claim);
  }
  sum->count.increment();
  return true;
}

/// For a try of a semaphore that has just been made.
[[gnu::always_inline]] inline bool tried(const ThreadState& thread, std::uintptr_t address,
                                         std::uintptr_t caller, bool succeeded) {
  if (!is_open(thread)) [[unlikely]] {
    return false;
  }
  if (recording.header->window.is_paused_or_dozing()) [[unlikely]] {
    return is_paused() && !recording.header->handshake.has_dead_reporter();
  }
  Ledger& ledger = *thread.ledgers[0];
  const AddressRecord* const record = ledger.records.if_any(address);
  if (record == nullptr || (succeeded && !record->gate.acquire())) [[unlikely]] {
    return false;
  }
  Site* const site = ledger.known_site(record->sleepers_stamp.load(), address, thread.quick_epoch,
                                       Mode::exclusive, caller);
  if (site == nullptr) [[unlikely]] {
    return false;
  }
  if (!succeeded) return FailedTries::count_at(*site);
  if (const Gate& gate = arena[record->gate.load()]; gate.is_no_lock.load() == 0) {
    Site* const held =
        ledger.site_table.find(Site::Key::of(gate.as_lock.load(), Mode::exclusive, caller));
    Hold* const claim = held != nullptr && !sample_is_due(*held) ? ledger.claimed.push() : nullptr;
    if (claim == nullptr) return false;
    begin_hold(*claim, address, *held, *recording.header);
  } else if (ledger.claimed.find(address) != nullptr) {
    return false;
  }
  site->acquisitions.increment();
  return true;
}

}  // namespace mutrace::quick
