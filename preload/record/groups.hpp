#pragma once

// Which group a lock belongs to, and when a lock is a new one.

#include <cstdint>
#include <span>
#include <string_view>

#include "preload/record/call.hpp"
#include "preload/record/hold_timing.hpp"

namespace mutrace {

/// Sets `lock.notes` for a lock that has no room for them, if it has been given any.
bool find_existing_notes(LockView& lock);

/// The same, but gives it some if need be. False if memory has run out.
inline bool find_notes(Call& call) {
  LockView& lock = call.lock;
  if (lock.notes.stamp != nullptr) return true;
  AddressRecord* const record = call->records.at(lock.address, call->slab);
  if (record != nullptr) lock.notes = record->notes_for(lock.type.kind);
  return record != nullptr;
}

/// The group in a lock's stamp, if the stamp is this lock's in this process. `lock.notes` is set.
Ref<Group> stamped_group(const LockView& lock);

/// The lock's group. A lock not seen before is born here, with this call as its origin. Empty, and
/// counted as a lost call, if memory has run out.
Ref<Group> identify(Call& call);

Site* find_or_add_site(Call& call, Mode mode);

/// The thread's counter for that group at this call, or null. Like the quick path, it checks only
/// when a sample is due that no other library has taken the place of the call's.
inline Site* find_site(Call& call, Mode mode) {
  Site* const known = find_notes(call) && !image.tracks_real_time
                          ? call->known_site(call.lock.notes.stamp->acquire(), call.lock.address,
                                             call.thread.epoch, mode, call.caller)
                          : nullptr;
  return known != nullptr && (this_process.code_epoch.load() == 0 || !sample_is_due(*known))
             ? known
             : find_or_add_site(call, mode);
}

/// The same for an object that has no init call and no room for a stamp, and whose address may
/// serve any purpose the next moment. Its group is that of `stack`.
Site* find_site_by_stack(Call& call, StackRef stack);

/// The group that the call's object would have if it were of another kind.
Ref<Group> twin_of(Call& call, Ref<Group> group, Kind kind);

/// After a successful init call.
void record_init(Call& call);

/// After a successful destroy call: whatever lies at the address next is another lock.
void forget_identity(Call& call);

/// Notes::forget_holder(), wherever the notes are. Needs no visit.
void forget_holder(LockView& lock);

/// Gives the call's lock, of whatever kind, to the group of this name from now on. `stamps` are the
/// places where it would have its stamp if it were of each family that has room for one.
void record_name(Call& call, std::string_view name, std::span<Shared<Stamp>* const> stamps);

/// These let the report say when one lock of many takes most of their waiting, and how full it is.
void record_member_wait(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length);
void record_member_hold(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length);

/// Marks the group if the calling thread is a real-time one.
void note_scheduling(Group& group);

}  // namespace mutrace
