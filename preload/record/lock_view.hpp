#pragma once

// A lock as the recorder sees it, whatever its family.

#include <cstdint>

#include "preload/record/notes.hpp"

namespace mutrace {

/// What a lock's own bytes say at one moment. The defaults are those of a lock that says nothing.
struct Occupancy {
  bool is_free = false;
  /// The thread that holds it exclusively, or zero.
  std::int32_t owner = 0;
  /// For a caller that is one of them.
  std::uint32_t readers = 1;
  /// For a caller that has just taken a lock that may not be tried.
  bool was_slept_for = false;
  /// For a holder or a waker. Of a mutex it is never wrong in saying no.
  bool may_have_sleepers = false;

  [[nodiscard]] bool is_anothers(std::int32_t tid) const {
    return !is_free && owner != 0 && owner != tid;
  }
};

struct LockView {
  enum Rule : std::uint8_t {
    /// An exclusive holder may take it again.
    kRetakable = 1,
    /// It does not check that the thread that unlocks is the holder.
    kAnyoneMayUnlock = 2,
    /// A try that fails could change what the real call does.
    kMayNotBeTried = 4,
    /// Destroyed, or garbage. Calls on it are not recorded.
    kIsInvalid = 8,
    /// Its bytes do not say whether it is taken, so its notes have to.
    kShowsNothing = 16,
  };

  std::uintptr_t address;
  layout::LockType type;
  std::uint8_t rules = 0;
  /// Null where the lock has no bytes to spare; they are then kept by address.
  Notes notes{};
  Occupancy (*inspect)(std::uintptr_t address) = nullptr;

  [[nodiscard]] bool has(Rule rule) const { return (rules & rule) != 0; }
  /// With other processes. A spinlock does not say.
  [[nodiscard]] bool may_be_shared() const {
    return type.is_process_shared() || type.kind == Kind::spinlock;
  }
  [[nodiscard]] Occupancy occupancy() const {
    return inspect != nullptr ? inspect(address) : Occupancy{};
  }
};

}  // namespace mutrace
