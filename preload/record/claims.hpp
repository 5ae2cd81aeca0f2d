#pragma once

#include <algorithm>
#include <cstdint>

#include "preload/record/holds.hpp"

namespace mutrace {

/// What a thread has taken that is not known to be a lock: a semaphore that it may post again, an
/// initializer that it runs, a stream. Claims tell a reader who keeps the others waiting. Unlike a
/// hold, one may never be ended, so the oldest gives way.
class Claims {
 public:
  explicit Claims(layout::Thread& thread) : slots_(thread.claims) {}

  /// The latest on `address`, or null.
  [[nodiscard]] Hold* find(std::uintptr_t address) const {
    for (Hold* claim = end_; claim != slots_.begin();) {
      if ((--claim)->address.own() == address) return claim;
    }
    return nullptr;
  }

  /// Null if there are none.
  [[nodiscard]] Hold* latest() const { return end_ != slots_.begin() ? end_ - 1 : nullptr; }

  // These two stay within the slots even if a signal handler posts a semaphore in the middle.

  /// A zeroed slot, or null if there is no room.
  Hold* push() {
    Hold* const slot = end_;
    if (slot == slots_.end()) return nullptr;
    end_ = slot + 1;
    return slot;
  }
  /// For the latest claim, if only its first six fields are in use.
  void pop(Hold& latest) {
    latest.address.store(0);
    end_ = &latest;
  }

  Hold& add(std::uintptr_t address) {
    if (end_ == slots_.end()) remove(slots_.front());
    Hold& claim = *end_++;
    claim.address.store(address);
    return claim;
  }

  void remove(Hold& claim) {
    std::copy(&claim + 1, end_, &claim);
    clear(*--end_);
  }
  void end(std::uintptr_t address) {
    if (Hold* const claim = find(address)) remove(*claim);
  }

 private:
  decltype(layout::Thread::claims)& slots_;
  Hold* end_ = slots_.begin();
};

}  // namespace mutrace
