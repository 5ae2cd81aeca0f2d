#pragma once

#include <algorithm>
#include <cstdint>

#include "preload/arena/arena.hpp"

namespace mutrace {

/// Where a thread counts the tries that fail at one site. A stack costs twenty times what such a
/// try does. So after the first thousand, a stack is taken after a random number of them, and
/// stands for those until the next. The count of each call is exact.
struct layout::FailedTries {
  /// Null if the next failure at this site needs a stack.
  [[gnu::always_inline]] static FailedTries* under_way_at(const Site& site) {
    return site.failed_tries && arena[site.failed_tries].left > 0 ? &arena[site.failed_tries]
                                                                  : nullptr;
  }

  /// Counts a failure, unless it needs a stack.
  [[gnu::always_inline]] static bool count_at(const Site& site) {
    FailedTries* const tries = under_way_at(site);
    if (tries != nullptr) tries->count();
    return tries != nullptr;
  }

  [[gnu::always_inline]] void count() {
    --left;
    sum->count.increment();
  }

  /// For a failure whose stack was taken, and that has been added to `its_sum`.
  void go_on_in(Sum& its_sum, std::uint64_t random) {
    constexpr std::uint32_t kExact = 1000;
    constexpr std::uint32_t kLongestRun = 1024;
    constexpr std::uint32_t kStacksPerStep = 4;
    stacks = std::min(stacks + 1, kExact + kLongestRun * kStacksPerStep);
    const std::uint32_t longest = (std::max(stacks, kExact) - kExact) / kStacksPerStep;
    sum = &its_sum;
    left = static_cast<std::int32_t>((random >> 32) % (longest + 1));
  }

  Sum* sum;
  /// Signed, as a signal handler may come between the look at it and the count.
  std::int32_t left;
  std::uint32_t stacks;
};

using layout::FailedTries;

}  // namespace mutrace
