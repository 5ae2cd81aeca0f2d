#pragma once

// Which group a lock belongs to, and when a lock is a new one.

#include <cstdint>
#include <string_view>

#include "preload/record/notes.hpp"
#include "preload/record/thread.hpp"

namespace mutrace {

bool start_groups();

/// The group in a lock's stamp, if the stamp is this lock's in this process. `lock.notes` is set.
Ref<Group> stamped_group(const Lock& lock);

/// Finds `lock.notes` for a lock that has no room for them. False if memory has run out.
bool find_notes_by_address(Ledger& ledger, Lock& lock);

inline bool find_notes(Ledger& ledger, Lock& lock) {
  return lock.notes.stamp != nullptr || find_notes_by_address(ledger, lock);
}

/// The lock's group. A lock not seen before is born here, with this call as its origin. Empty, and
/// counted as a lost call, if memory has run out. Also empty for a call of LTTng's.
Ref<Group> identify(Ledger& ledger, Lock& lock, std::uintptr_t return_address);

/// Most locks are made in the warm-up that a pause is there to skip, and their origins name them.
/// But a thread that goes on making them must not go on paying.
inline bool skips_inits() {
  constexpr std::uint32_t kMostInitsWhilePaused = 20'000;
  return local.inits_while_paused >= kMostInitsWhilePaused && is_paused();
}

/// After a successful init or destroy call.
void record_init(Lock lock, std::uintptr_t return_address);
void record_destroy(Lock lock, std::uintptr_t return_address);

/// Notes::forget_holder(), wherever the notes are.
void forget_holder(Lock lock);

/// Gives the lock at `address`, of whatever kind, to the group of this name from now on.
void record_name(std::uintptr_t address, std::string_view name);

/// Tells apart the locks that have had one address, for those that were waited for.
struct Tenant {
  Ref<layout::Frame> place;
  std::uint16_t number;
};
Tenant tenant_at(Ledger& ledger, std::uintptr_t address, bool may_add);

}  // namespace mutrace
