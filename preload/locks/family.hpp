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
/// That is all that a family needs, and the recorder then keeps its notes by address. What follows
/// are the defaults for the rest.
template <typename Type, Kind kItsKind>
struct Family {
  using Object = Type;
  static constexpr Kind kKind = kItsKind;
  static constexpr Mode kMode = Mode::exclusive;

  /// The family of those of its locks that we can take without a call, if there are any.
  using Inlined = void;
  /// Whether this is such a family; and whether it then has `mark_as_awaited` and `block` too.
  static constexpr bool kIsInlined = false;
  static constexpr bool kBlocksInline = false;

  static LockView describe(Object* lock) {
    return {reinterpret_cast<std::uintptr_t>(lock), {kKind}};
  }

  // All else is for the quick path, which cannot afford describe().

  static layout::LockType type_of(Object* /*lock*/) { return {kKind}; }
  /// Whether this lock has bytes to spare, and where its notes then lie.
  static bool has_notes(Object* /*lock*/) { return false; }
  static Notes notes_in(Object* /*lock*/) { return {}; }
  /// Whether it is a valid one of this family; and whether a try that fails is harmless too.
  static bool may_go_quickly(Object* /*lock*/) { return true; }
  static bool may_be_tried(Object* /*lock*/) { return true; }
  /// Whether a try would fail, where that is cheaper to find out than by trying.
  static bool looks_taken(Object* /*lock*/) { return false; }
  static bool is_process_shared(Object* /*lock*/) { return false; }
  /// For a holder: whether its own bytes say that a thread of any process waits.
  static bool is_awaited(Object* /*lock*/) { return false; }
  /// Whether its destruction is sure to succeed, and to be no misuse.
  static bool is_free(Object* /*lock*/) { return !is_lock(kKind); }

  /// Whether a thread that has a hold on it may take it again.
  static constexpr bool kMayBeRetaken = false;
  static bool is_retakable(Object* /*lock*/, std::int32_t /*tid*/) { return false; }
  /// For a thread that has no hold on it, in a pause. If another thread has, this must say no.
  static bool may_be_held_by(Object* /*lock*/, Notes notes, std::int32_t /*tid*/) {
    return !notes.holder->load();
  }
  /// Whether an acquisition has to blame the previous holder; and a release the present one.
  static bool has_waiters(Notes notes) { return notes.waiters->any(); }
  static bool has_sleepers(Object* /*lock*/, Notes notes) { return has_waiters(notes); }
};

/// For a lock that the thread has got by other means.
template <typename Family>
struct Taken : Family {
  using Inlined = void;
  static bool may_be_tried(typename Family::Object* lock) { return Family::may_go_quickly(lock); }
  static int try_lock(typename Family::Object* /*lock*/) { return 0; }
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
