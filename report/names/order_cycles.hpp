#pragma once

// The search for cycles among nestings, which knows nothing of the arena.

#include <functional>
#include <span>
#include <vector>

#include "report/capture/nestings.hpp"
#include "report/model/run.hpp"

namespace mutrace {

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
