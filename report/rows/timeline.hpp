#pragma once

// How the events of a timeline bear on each other.

#include <cstddef>
#include <optional>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Starts each hold that was not timed at its first waiter's arrival, though not before the lock's
/// previous hold had ended. Leaves the events in order of their start.
void settle_hold_starts(Run& run);

/// For each event that is a wait, the hold that it spent the longest behind, if that was kept.
std::vector<std::optional<std::size_t>> causes_of_waits(const Run& run);

/// For each event that is a wait and got its lock, the hold whose release let it in, if that was
/// kept: the last of those that ended while it waited.
std::vector<std::optional<std::size_t>> releases_of_waits(const Run& run);

/// Where the thread waited, or took the lock.
Stack frames_of(const Code& code, const Event& event);

/// Keeps the `most` events that ended last, and counts the others as overwritten.
void keep_latest_events(Run& run, std::size_t most);

}  // namespace mutrace
