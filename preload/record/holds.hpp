#pragma once

#include <cstdint>
#include <span>

#include "preload/arena/arena.hpp"

namespace mutrace {

using layout::Hold;

/// The locks that one thread holds. One that finds no slot near its home goes into a second table,
/// which grows: taking every lock of a large array must not cost the square of their number.
/// Written by its thread; see HoldElsewhere in release.cpp for the exception.
class Holds {
 public:
  explicit Holds(layout::Thread& thread) : thread_(thread) {}

  /// The sum of term_of() over all holds but that in the first slot. The quick path keeps it up to
  /// date. If another thread has ended one of them, it is off until the next recount().
  std::uint64_t nested = 0;

  /// The high half stands for the lock, and the low one for its group and the call.
  [[gnu::always_inline]] static std::uint64_t term_of(std::uint64_t address,
                                                      Ref<layout::Site> site) {
    return address << 32 | site.granules;
  }
  void recount();

  [[nodiscard]] Hold* find(std::uintptr_t address) const {
    Hold* const near = thread_.hold_near_home(address);
    return near != nullptr || overflowed_ == 0 ? near : find_overflowed(address);
  }

  /// For any other thread. The hold may move or end meanwhile, but its slot stays readable.
  [[nodiscard]] Hold* find_overflowed_from_outside(std::uintptr_t address) const;

  [[nodiscard]] bool has_overflowed() const { return overflowed_ != 0; }

  /// A zeroed hold for an address that has none. Null if memory has run out. Once it has its
  /// site, recount() must follow unless it is the first.
  Hold* add(std::uintptr_t address, Slab& slab) {
    Hold* hold = empty() ? thread_.holds.data() : thread_.free_slot_near_home(address);
    if (hold == nullptr) hold = add_overflowed(address, slab);
    if (hold != nullptr) hold->address.store(address);
    return hold;
  }

  /// Pointers to other holds do not survive this.
  void remove(Hold& hold);

  [[nodiscard]] bool empty() const { return empty(thread_); }
  /// The quick path has the thread at hand, and so saves a load.
  [[gnu::always_inline]] [[nodiscard]] bool empty(const layout::Thread& thread) const {
    return (thread.holds[0].address.own() | nested) == 0;
  }

  /// The second table, free slots included. Empty if it has no hold.
  [[nodiscard]] std::span<Hold> overflow() const {
    return has_overflowed() ? more_ : std::span<Hold>();
  }

  /// Any hold, or null.
  [[nodiscard]] Hold* any();

 private:
  [[nodiscard]] Hold* find_overflowed(std::uintptr_t address) const;
  Hold* add_overflowed(std::uintptr_t address, Slab& slab);
  [[nodiscard]] std::size_t start_of(std::uintptr_t address) const;
  [[nodiscard]] std::size_t after(std::size_t slot) const {
    return (slot + 1) & (more_.size() - 1);
  }
  Hold& free_slot_for(std::uintptr_t address);
  bool grow(Slab& slab);

  layout::Thread& thread_;
  std::span<Hold> more_;
  std::size_t overflowed_ = 0;
  std::size_t cursor_ = 0;
};

/// Makes a slot free, the address last.
inline void clear(Hold& hold) {
  hold.start = {};
  hold.nested_wait = {};
  hold.nested_group = {};
  hold.weight = 0;
  hold.relocks = 0;
  hold.void_mark.store(0);
  hold.address.release(0);
}

}  // namespace mutrace
