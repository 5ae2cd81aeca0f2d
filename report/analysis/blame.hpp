#pragma once

#include <vector>

#include "report/capture/snapshot.hpp"

namespace mutrace {

/// A lock's holders, most blamed first, summing exactly to `waited`.
///
/// Waiters charge the time that a holder did not see, such as their own waking, to where it
/// acquired. That goes here to the holds from the same place whose release stack is known. What no
/// one was charged with is left to a holder with unknown stacks.
std::vector<Holder> settle_blame(const Snapshot& snapshot, const Snapshot::Group& group,
                                 Nanoseconds waited);

}  // namespace mutrace
