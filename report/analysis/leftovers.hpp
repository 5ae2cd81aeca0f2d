#pragma once

// A sample that is `in_or_after` was read from words on the holder's stack. The word of the
// function that took the lock says which call that made last. Those below may be left over from
// long before.

#include "report/analysis/wrappers.hpp"

namespace mutrace {

/// Cuts such samples down to what can be believed, and takes the place from those that say nothing.
/// Returns whether it has any.
bool drop_leftovers(Profile& profile, const Wrappers& wrappers, Lock& lock);

}  // namespace mutrace
