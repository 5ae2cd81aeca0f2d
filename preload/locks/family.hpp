#pragma once

#include <cerrno>
#include <cstdint>

#include "preload/base/real.hpp"
#include "preload/base/system.hpp"
#include "preload/record/lock_view.hpp"

namespace mutrace {

/// A lock family is a traits type that derives from this one, and tells the recorder how to handle
/// locks of one type in one mode. One that can be held adds the real calls, each of which takes an
/// Object* and gives 0 or an errno:
///
///     try_lock   gives EBUSY if the lock is taken, and changes nothing unless it succeeds
///     block      waits for as long as it takes
///     unlock
///
/// That is all that a family needs, and the recorder then keeps its notes by address. One whose
/// locks have bytes to spare opens the quick path by setting `kHasNotes`, and adds:
///
///     notes_in         where the notes lie
///     is_free          whether it may be destroyed
///     may_go_quickly   whether they do lie there in this lock, and nobody needs to be blamed
template <typename Type, Kind kKind>
struct Family {
  using Object = Type;
  static constexpr Mode kMode = Mode::exclusive;
  static constexpr bool kHasNotes = false;

  /// The family of those of its locks that we can take without a call, if there are any.
  using Inlined = void;
  /// Whether this is such a family; and whether it then has `mark_as_awaited` and `block` too.
  static constexpr bool kIsInlined = false;
  static constexpr bool kBlocksInline = false;

  static LockView describe(Object* lock) {
    return {reinterpret_cast<std::uintptr_t>(lock), {kKind}};
  }

  /// The quick path asks these. They may be wrong only in saying yes.
  static constexpr bool kMayBeRetaken = true;
  static bool may_be_held_by(Object* /*lock*/, std::int32_t /*tid*/) { return true; }
  /// Only needed by a family that goes quickly while its locks have waiters.
  static bool has_sleepers(Object* /*lock*/) { return false; }
};

static_assert(sizeof(void*) == 8, "mutrace supports 64-bit programs only");

template <typename T, typename Field>
[[gnu::always_inline]] inline T* overlay(Field& field) {
  return reinterpret_cast<T*>(&field);
}

template <typename T>
[[gnu::always_inline]] inline T peek(const T& field) {
  return __atomic_load_n(&field, __ATOMIC_RELAXED);
}

/// A thread id that glibc has left in a lock, or zero if the field holds something else.
inline std::int32_t as_thread(int field) {
  return field > 0 && field <= FUTEX_TID_MASK ? field : 0;
}

/// glibc refuses other clocks, and a malformed time, before it looks at the lock.
inline bool is_lock_clock(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}
inline bool is_valid_deadline(clockid_t clock, const timespec* deadline) {
  return deadline == nullptr ||
         (is_lock_clock(clock) && deadline->tv_nsec >= 0 && deadline->tv_nsec < 1'000'000'000);
}

}  // namespace mutrace
