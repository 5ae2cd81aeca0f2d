#pragma once

// Who waits for whom at one moment, as the recorder's records have it. The program goes on writing
// them, and can scribble on them.

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "preload/common/layout.hpp"

namespace mutrace {

/// `count` records in the arena, or null.
template <typename T>
const T* peek(std::span<const std::byte> arena, layout::Ref<T> ref, std::uint64_t count = 1) {
  const std::uint64_t used = std::min<std::uint64_t>(
      reinterpret_cast<const layout::Header*>(arena.data())->used.load(), arena.size());
  const bool is_sound = ref.offset() >= sizeof(layout::Header) && ref.offset() % alignof(T) == 0 &&
                        ref.offset() + count * sizeof(T) <= used;
  return is_sound ? reinterpret_cast<const T*>(arena.data() + ref.offset()) : nullptr;
}

/// A hold or a claim. The next on the same lock differs from it.
struct Grip {
  layout::Ref<layout::Stack> acquired_at;
  std::uint64_t number;
  bool is_shared;
  /// At the call that took it.
  std::uint64_t stack_pointer;
  /// Zero unless the hold is timed.
  Ticks since{};

  friend bool operator==(const Grip& a, const Grip& b) {
    return a.acquired_at == b.acquired_at && a.number == b.number;
  }
};

std::optional<Grip> hold_on(std::span<const std::byte> arena, const layout::Thread& thread,
                            std::uint64_t address);
std::optional<Grip> claim_on(std::span<const std::byte> arena, const layout::Thread& thread,
                             std::uint64_t address);

/// The innermost, or null.
const layout::Wait* open_wait_of(const layout::Thread& thread);

struct Obstacles {
  Obstacles(std::span<const std::byte> arena, std::span<layout::Thread* const> threads, Ticks now);

  struct Lock {
    layout::Ref<layout::Group> group;
    layout::LockType type;
    double waiters;
    /// Those that wait in a call of this lock's, and so are sure to.
    std::vector<const layout::Thread*> sure_waiters;
  };
  /// By address.
  std::map<std::uint64_t, Lock> locks;

  /// Sleep whose waker may turn out to have held a lock.
  struct Sleep {
    Ticks since;
    std::uint32_t sleepers;
    layout::Standing standing;
    Kind kind;
  };
  std::map<layout::Ref<layout::Group>, Sleep> sleeps;
  /// The address of each of their sleepers.
  std::vector<std::uint64_t> slept_at;
};

}  // namespace mutrace
