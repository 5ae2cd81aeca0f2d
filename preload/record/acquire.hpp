#pragma once

// The slow path by which every kind of lock is acquired. Each function here also makes the real
// call of one that is not to be recorded, and returns what that does.

#include <cerrno>
#include <cstdint>

#include "preload/base/callback.hpp"
#include "preload/record/call.hpp"

namespace mutrace {

/// How long a call is willing to wait.
enum class Patience : std::uint8_t { none, until_deadline, endless };

/// `try_lock` gives 0, EBUSY or an error, and changes nothing unless it succeeds. `block` is the
/// call that the program made.
int acquire(Call& call, Mode mode, Patience patience, Callback try_lock, Callback block);

/// For a call that has been tried, and found the lock taken at `since`.
int wait_for(Call& call, Mode mode, Patience patience, Ticks since, Callback block);

/// The rest are for what has happened already, or is up to the program. This one ends the thread's
/// open wait for the lock, if it has one. With `since`, the hold is timed from then.
void record_acquired(Call& call, Mode mode, Patience patience, Ticks since = {});
void record_failed_try(Call& call, Mode mode);

/// The wait stays open after the call. A spin loop may announce the same one on each turn.
void announce_wait(Call& call, Mode mode, Ticks since = {});

/// Ends an announced wait with no hold: the thread has given up, or may go on without the lock.
void end_announced_wait(Call& call, Mode mode, Wait::Phase outcome);

/// For a mutex that a condition wait has retaken after waiting for `length`. Holds have been
/// `charged` with a part of that already.
void record_retake(Call& call, Ticks length, Ticks charged);

/// Whether a call at `site` would only take again what `hold` has.
[[gnu::always_inline]] inline bool is_hold_for(const Hold& hold, const Site& site) {
  return (hold.void_mark.own() == 0 || hold.is_open()) &&
         (hold.site == site.self || arena[hold.site].key.group_and_mode == site.key.group_and_mode);
}

/// An exclusive holder notes that the lock is its own. The first owner is no change.
[[gnu::always_inline]] inline void note_owner(const ThreadState& thread, Shared<Stamp>& stamp,
                                              Site& site) {
  if (((static_cast<std::uint32_t>(stamp.own().bits) ^ thread.owner) & Stamp::kOwnerMask) == 0)
      [[likely]] {
    return;
  }
  const Stamp seen = stamp.load();
  if (seen.owner() != 0) site.owner_changes.increment();
  stamp.store(seen.owned_by(thread.owner));
}

}  // namespace mutrace
