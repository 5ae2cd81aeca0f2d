#pragma once

// What it takes to tell that threads could have deadlocked.

#include <array>
#include <cstdint>

#include "preload/common/layout/group.hpp"

namespace mutrace::layout {

/// A call that was ready to wait for one lock while its thread held certain others. `held` more
/// Locks follow it.
struct Nesting {
  /// With more, we could not be sure that none of the others guards the order.
  static constexpr std::uint32_t kMostHeld = 8;

  struct Lock {
    std::uint64_t address;
    /// Tells apart the locks that have had that address.
    std::uint32_t generation;
    /// Empty for a claim, which only counts as a guard.
    Ref<Group> group;
    Ref<Stack> stack;
    Mode mode;
  };

  /// A thread that has made that call, and is the only one to write this.
  struct Witness {
    /// Zero in a free one.
    Shared<std::uint64_t> serial;
    std::int32_t tid;
    /// The number of pthread_create calls between the first thread and this.
    std::uint32_t depth;
    Ticks born;
    /// Zero while it lives.
    Shared<Ticks> ended;
    /// Before its first such call, it or one of its makers had joined a thread at this time.
    Ticks joined;
    Ticks latest;
    /// The recorder's own.
    Witness* earlier;

    /// Whether its calls may all have had to come before the other's. A doubt counts as a yes.
    [[nodiscard]] bool comes_before(const Witness& other) const {
      return latest < other.joined || (depth < other.depth && latest < other.born) ||
             (ended.load() && ended.load() < other.born);
    }
  };

  std::uint64_t hash;
  Ref<Nesting> next;
  std::uint32_t held;
  Lock taken;
  /// The first thread, and some of the latest.
  std::array<Witness, 3> witnesses;
};

}  // namespace mutrace::layout
