#pragma once

// The one slow path by which every kind of lock is acquired.

#include <cerrno>
#include <cstdint>

#include <optional>
#include "preload/base/callback.hpp"
#include "preload/record/call.hpp"

namespace mutrace {

/// How long a call is willing to wait.
enum class Patience : std::uint8_t { none, until_deadline, endless };

/// From Request::block, for a lock of the program's own: the wait goes on after this call, and a
/// later call ends it.
inline constexpr int kStillWaiting = EINPROGRESS;

/// From the same: the wait is over, and the thread goes on without a hold.
inline constexpr int kPassed = EALREADY;

struct Request {
  Mode mode;
  Patience patience;
  /// Gives 0, EBUSY or an error, and changes nothing unless it succeeds.
  Callback try_lock;
  /// The call that the program made.
  Callback block;
  /// The lock has just been tried, and was taken; and when, if the clock was read.
  bool found_busy = false;
  Ticks busy_since{};
  /// For what is told only afterwards: the part of that wait that holds have been charged with; or
  /// the start of a hold that is about to end.
  std::optional<Ticks> charged{};
  Ticks held_since{};
};

/// Takes the lock, records that if the call is to be recorded, and returns what the real call does.
int acquire(Call& call, const Request& request);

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
