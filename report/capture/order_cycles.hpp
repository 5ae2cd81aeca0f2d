#pragma once

// The search for cycles among nestings, which knows nothing of the arena.

#include <functional>
#include <span>
#include <vector>

#include "preload/common/layout/order.hpp"
#include "report/model/run.hpp"

namespace mutrace {

struct SeenNesting {
  struct Lock : layout::Nesting::Lock {
    /// The same for all locks that may be of one class.
    std::uint32_t family;
    /// It is a variable, so no other instance can take its place.
    bool is_static;
    /// Nothing would have shown a new lock at its address.
    bool may_be_several;
    /// A reader may have to wait for a reader, as writers go first.
    bool prefers_writers;
  };
  Lock taken;
  std::vector<Lock> held;
  std::vector<layout::Nesting::Witness> witnesses;
};

struct OrderCycle {
  struct Step {
    const SeenNesting* nesting;
    const SeenNesting::Lock* held;
    std::int32_t tid;
  };
  std::vector<Step> steps;
  LockOrder::Doubt doubt;
};

/// One for each set of groups, and for each set of stacks; the surest first. The time that it takes
/// is bounded, so among very many it may miss a cycle of more than two locks.
std::vector<OrderCycle> find_order_cycles(std::span<const SeenNesting> nestings);

}  // namespace mutrace
