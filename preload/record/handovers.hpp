#pragma once

#include <algorithm>
#include <array>

#include "preload/unwind/stacks.hpp"

namespace mutrace {

/// The latest wakes in a chain of threads, each of which was woken by the one before. Where every
/// waiter sleeps at an address of its own, as in Abseil, only this tells a waker that most of a
/// sleep was behind an earlier holder. It is copied without a lock: a torn copy only moves blame.
class Handovers {
 public:
  /// Calls `function(stack, length)` for each part of the time from `start` to `end` that an
  /// earlier waker is to blame for.
  template <typename Function>
  void for_each_within(Ticks start, Ticks end, Function function) const {
    for (const Wake& wake : wakes_) {
      const Ticks until = std::min(wake.at.load(), end);
      if (until <= start) continue;
      function(wake.stack.load(), until - start);
      start = until;
    }
  }

  void copy(const Handovers& other) {
    for (std::size_t i = 0; i < kRemembered; ++i) wakes_[i].set(other.wakes_[i]);
  }

  /// Makes room by forgetting the wake that accounts for the least of the time since `start`.
  void add(StackRef stack, Ticks at, Ticks start) {
    if (wakes_.back().stack.load() != stack) {
      std::array<Ticks, kRemembered> lengths;
      for (std::size_t i = 0; i < kRemembered; ++i) {
        lengths[i] = elapsed(start, wakes_[i].at.load());
        start = start + lengths[i];
      }
      for (std::size_t i = std::ranges::min_element(lengths) - lengths.begin(); ++i < kRemembered;)
        wakes_[i - 1].set(wakes_[i]);
    }
    wakes_.back().stack.store(stack);
    wakes_.back().at.store(at);
  }

 private:
  static constexpr std::size_t kRemembered = 4;

  struct Wake {
    Shared<Ticks> at;
    Shared<StackRef> stack;

    void set(const Wake& other) {
      at.store(other.at.load());
      stack.store(other.stack.load());
    }
  };

  /// The oldest first.
  std::array<Wake, kRemembered> wakes_;
};

}  // namespace mutrace
