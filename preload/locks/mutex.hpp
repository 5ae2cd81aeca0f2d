#pragma once

// pthread_mutex_t, and all that we assume about the inside of glibc's.

#include <pthread.h>

#include "preload/locks/family.hpp"
#include "preload/state/process.hpp"
#include "preload/state/thread.hpp"

namespace mutrace {

extern MUTRACE_REAL_TYPE(pthread_mutex_lock) real_pthread_mutex_lock, real_pthread_mutex_trylock,
    real_pthread_mutex_unlock;

struct PlainMutex;

struct Mutex : Family<pthread_mutex_t, Kind::mutex> {
  using Inlined = PlainMutex;
  static constexpr bool kMayBeRetaken = true;

  /// The bits of `__kind`. Static initializers compile some of them into programs.
  enum Bits : int {
    kTypeMask = 3,
    kRobust = 16,
    kInherits = 32,
    kProtects = 64,
    kProcessShared = 128,
    kNeverElided = 512,
    kKnownBits = kTypeMask | kRobust | kInherits | kProtects | kProcessShared | 256 | kNeverElided,
  };
  static int bits_of(const Object* mutex) { return peek(mutex->__data.__kind); }

  /// Private, of any type, with no protocol.
  static bool is_simple(int bits) { return (bits & ~(kNeverElided | kTypeMask)) == 0; }
  /// The default mutex, which is also std::mutex.
  static bool is_plain(int bits) { return (bits & ~kNeverElided) == 0; }

  /// glibc calls every robust mutex process-shared. It has no use for the `__spins` of one, so that
  /// is where we note what its attributes said.
  static constexpr short kPrivateMark = 0x6d75;
  static void mark_if_private(Object* mutex, const pthread_mutexattr_t* attributes);
  static bool is_marked_private(const Object* mutex, int bits) {
    return (bits & kRobust) != 0 && mutex->__data.__spins == kPrivateMark;
  }

  /// `__list` links robust mutexes only. `__spins` is for adaptive ones, which need no `__count`.
  static Notes notes_in(Object* mutex, int bits) {
    using Holder = Shared<layout::Ref<layout::Stack>>;
    auto& data = mutex->__data;
    return {overlay<Shared<Stamp>>(data.__list.__prev), overlay<Waiters>(data.__list.__next),
            (bits & kTypeMask) == PTHREAD_MUTEX_ADAPTIVE_NP ? overlay<Holder>(data.__count)
                                                            : overlay<Holder>(data.__spins)};
  }
  static Notes notes_in(Object* mutex) { return notes_in(mutex, bits_of(mutex)); }
  static bool has_notes(const Object* mutex) { return is_simple(bits_of(mutex)); }

  static bool may_go_quickly(Object* mutex) { return (bits_of(mutex) & ~kKnownBits) == 0; }
  /// A failed try on an unrecoverable robust mutex leaves it locked, and a second attempt on a
  /// priority-protected one can give another result than the first would have.
  static bool may_be_tried(Object* mutex) {
    return (bits_of(mutex) & (~kKnownBits | kRobust | kProtects)) == 0;
  }
  static bool is_process_shared(Object* mutex) {
    return (bits_of(mutex) & kProcessShared) != 0 && !is_marked_private(mutex, bits_of(mutex));
  }
  static bool is_awaited(const Object* mutex) {
    const bool has_owner_in_word = (bits_of(mutex) & (kRobust | kInherits)) != 0;
    return (peek(mutex->__data.__lock) & (has_owner_in_word ? FUTEX_WAITERS : 2U)) != 0;
  }
  static layout::LockType type_of(Object* mutex) {
    using Type = layout::LockType;
    const int bits = bits_of(mutex);
    if (is_plain(bits)) return {Kind::mutex};
    const auto when = [&](int mask, int value) { return (bits & mask) != 0 ? value : 0; };
    const int traits = when(kInherits, Type::kInherits) | when(kProtects, Type::kProtects) |
                       when(kRobust, Type::kRobust) |
                       (is_process_shared(mutex) ? Type::kProcessShared : 0);
    return {Kind::mutex, static_cast<std::uint8_t>(bits & kTypeMask),
            static_cast<std::uint8_t>(traits)};
  }
  static bool is_retakable(Object* mutex, std::int32_t tid) {
    return (bits_of(mutex) & kTypeMask) == PTHREAD_MUTEX_RECURSIVE &&
           peek(mutex->__data.__owner) == tid;
  }
  /// Not even a condition wait is using it, so its destruction will succeed.
  static bool is_free(Object* mutex) {
    return (mutex->__data.__lock | mutex->__data.__nusers) == 0;
  }
  static bool may_be_held_by(Object* mutex, Notes /*notes*/, std::int32_t tid) {
    return peek(mutex->__data.__owner) == tid;
  }

  static int try_lock(Object* mutex) { return real_pthread_mutex_trylock(mutex); }
  static int block(Object* mutex) { return real_pthread_mutex_lock(mutex); }
  static int unlock(Object* mutex) { return real_pthread_mutex_unlock(mutex); }

  static Occupancy inspect(std::uintptr_t address);
  static LockView describe_any(Object* mutex, int bits);
  static LockView describe(Object* mutex) {
    const int bits = bits_of(mutex);
    if (!is_plain(bits)) return describe_any(mutex, bits);
    return {reinterpret_cast<std::uintptr_t>(mutex),
            {Kind::mutex},
            LockView::kAnyoneMayUnlock,
            notes_in(mutex, 0),
            inspect};
  }
};

/// Here we do glibc's work ourselves. Such a mutex goes quickly even while it has waiters: if one
/// of them finds it taken, the lock word says so at the release, and if none does, this hold kept
/// nobody waiting.
struct PlainMutex : Mutex {
  static constexpr bool kIsInlined = true;
  static constexpr bool kBlocksInline = true;
  static constexpr bool kMayBeRetaken = false;
  /// The lock word.
  enum Word : int { kFree, kTaken, kAwaited };

  static Notes notes_in(Object* mutex) { return Mutex::notes_in(mutex, 0); }
  static bool may_go_quickly(Object* mutex) { return is_plain(mutex->__data.__kind); }
  static bool may_be_tried(Object* mutex) { return may_go_quickly(mutex); }
  static layout::LockType type_of(Object* /*mutex*/) { return {Kind::mutex}; }
  static bool has_waiters(Notes /*notes*/) { return false; }
  /// A thread that has waited leaves the word at kAwaited, though it may have been the last. Those
  /// that retake the mutex after a condition wait are among its users, and not among its waiters.
  static bool has_sleepers(Object* mutex, Notes notes) {
    return peek(mutex->__data.__lock) != kTaken &&
           (notes.waiters->any() || mutex->__data.__nusers != 1);
  }

  [[gnu::always_inline]] static int try_lock(Object* mutex) {
    int expected = kFree;
    if (!__atomic_compare_exchange_n(&mutex->__data.__lock, &expected, kTaken, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) [[unlikely]] {
      return EBUSY;
    }
    return become_owner(mutex);
  }

  /// glibc's trylock looks before it writes. Its lock does not.
  static bool looks_taken(Object* mutex) { return peek(mutex->__data.__lock) != kFree; }

  /// What glibc does straight after a failed try. Anything in between would be a spin that it does
  /// not make, and would spare both threads the kernel. If this fails too, block() must follow.
  [[gnu::always_inline]] static int mark_as_awaited(Object* mutex) {
    return peek(mutex->__data.__lock) != kAwaited &&
                   __atomic_exchange_n(&mutex->__data.__lock, kAwaited, __ATOMIC_ACQUIRE) == kFree
               ? become_owner(mutex)
               : EBUSY;
  }

  /// Recording a wait takes about as long as a system call. If the word has changed meanwhile, the
  /// kernel would by now have sent glibc back to it. To make that call on top would leave the
  /// thread late for the free lock, and asleep far more often than it is natively.
  static int block(Object* mutex) {
    while (mark_as_awaited(mutex) != 0) {
      sys::call_for_program(SYS_futex, &mutex->__data.__lock, FUTEX_WAIT_PRIVATE, kAwaited,
                            nullptr);
      if (__atomic_exchange_n(&mutex->__data.__lock, kAwaited, __ATOMIC_ACQUIRE) == kFree)
        return become_owner(mutex);
    }
    return 0;
  }

  [[gnu::always_inline]] static int become_owner(Object* mutex) {
    mutex->__data.__owner = this_thread.tid;
    ++mutex->__data.__nusers;
    return 0;
  }

  [[gnu::always_inline]] static int unlock(Object* mutex) {
    mutex->__data.__owner = 0;
    --mutex->__data.__nusers;
    if (__atomic_exchange_n(&mutex->__data.__lock, kFree, __ATOMIC_RELEASE) > kTaken) [[unlikely]] {
      sys::call_for_program(SYS_futex, &mutex->__data.__lock, FUTEX_WAKE_PRIVATE, 1);
    }
    return 0;
  }

  /// Whether the real functions are glibc's.
  static bool is_glibcs();
  /// Whether they do to a mutex, byte for byte, what try_lock() and unlock() do. `this_thread.tid`
  /// must be set.
  static bool passes_self_test();
};

}  // namespace mutrace
