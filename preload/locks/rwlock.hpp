#pragma once

// pthread_rwlock_t, and all that we assume about the inside of glibc's.

#include <pthread.h>

#include "preload/locks/family.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

extern MUTRACE_REAL_TYPE(pthread_rwlock_unlock) real_pthread_rwlock_rdlock,
    real_pthread_rwlock_wrlock, real_pthread_rwlock_tryrdlock, real_pthread_rwlock_trywrlock,
    real_pthread_rwlock_unlock;

struct LoneReader;

/// What the two modes have in common. An unlock does not say which it is for.
struct Rwlock : Family<pthread_rwlock_t, Kind::rwlock> {
  using Inlined = LoneReader;
  static constexpr bool kMayBeRetaken = true;

  /// `__readers` counts readers above three bits that concern writers.
  static constexpr unsigned kOneReader = 8;

  static bool has_notes(const Object* rwlock) { return rwlock->__data.__shared == 0; }

  /// Two fields of padding, and the four bytes that round the structure up after `__flags`.
  static Notes notes_in(Object* rwlock) {
    constexpr std::size_t kAfterFlags = offsetof(Object, __data.__flags) + 4;
    static_assert(kAfterFlags + 4 == sizeof *rwlock);
    return {overlay<Shared<Stamp>>(rwlock->__data.__pad3), overlay<Waiters>(rwlock->__data.__pad2),
            overlay<Shared<layout::Ref<layout::Stack>>>(rwlock->__size[kAfterFlags])};
  }
  static bool is_process_shared(Object* rwlock) { return !has_notes(rwlock); }
  static bool is_awaited(const Object* rwlock) {
    constexpr unsigned kHasWriter = 2;
    constexpr unsigned kReadersWait = 4;
    constexpr unsigned kWritersSleep = 2;
    const auto& data = rwlock->__data;
    return peek(data.__cur_writer) == 0 ? (peek(data.__readers) & kHasWriter) != 0
                                        : peek(data.__readers) >= kReadersWait ||
                                              (peek(data.__writers_futex) & kWritersSleep) != 0;
  }
  static layout::LockType type_of(Object* rwlock) {
    const std::uint8_t traits = has_notes(rwlock) ? 0 : layout::LockType::kProcessShared;
    return {Kind::rwlock, static_cast<std::uint8_t>(rwlock->__data.__flags & 3), traits};
  }
  /// Which of several readers an unlock is meant for cannot be known.
  static bool may_be_held_by(Object* /*rwlock*/, Notes /*notes*/, std::int32_t /*tid*/) {
    return true;
  }
  static bool is_free(Object* rwlock) {
    return rwlock->__data.__readers < kOneReader && rwlock->__data.__cur_writer == 0;
  }
  static int unlock(Object* rwlock) { return real_pthread_rwlock_unlock(rwlock); }

  static Occupancy inspect(std::uintptr_t address);
  static LockView describe(Object* rwlock);
};

struct Writer : Rwlock {
  using Inlined = void;
  static int try_lock(Object* rwlock) { return real_pthread_rwlock_trywrlock(rwlock); }
  static int block(Object* rwlock) { return real_pthread_rwlock_wrlock(rwlock); }
};

struct Reader : Rwlock {
  static constexpr Mode kMode = Mode::shared;
  static bool is_retakable(Object* /*rwlock*/, std::int32_t /*tid*/) { return true; }
  static int try_lock(Object* rwlock) { return real_pthread_rwlock_tryrdlock(rwlock); }
  static int block(Object* rwlock) { return real_pthread_rwlock_rdlock(rwlock); }
};

/// While no writer has a part in the lock, we do glibc's work for a reader ourselves.
struct LoneReader : Reader {
  static constexpr bool kIsInlined = true;
  static bool may_go_quickly(Object* rwlock) { return has_notes(rwlock); }
  static bool may_be_tried(Object* rwlock) { return has_notes(rwlock); }

  /// Gives EAGAIN where glibc has to decide.
  [[gnu::always_inline]] static int try_lock(Object* rwlock) {
    constexpr unsigned kWritersOrTooMany = (kOneReader - 1) | 3U << 30;
    for (unsigned readers = peek(rwlock->__data.__readers); (readers & kWritersOrTooMany) == 0;) {
      if (__atomic_compare_exchange_n(&rwlock->__data.__readers, &readers, readers + kOneReader,
                                      false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) [[likely]] {
        return 0;
      }
    }
    return EAGAIN;
  }

  [[gnu::always_inline]] static int unlock(Object* rwlock) {
    unsigned readers = peek(rwlock->__data.__readers);
    return readers != 0 && readers % kOneReader == 0 &&
                   __atomic_compare_exchange_n(&rwlock->__data.__readers, &readers,
                                               readers - kOneReader, false, __ATOMIC_RELEASE,
                                               __ATOMIC_RELAXED)
               ? 0
               : real_pthread_rwlock_unlock.resolved(rwlock);
  }

  /// As for PlainMutex.
  static bool is_glibcs();
  static bool passes_self_test();
};

}  // namespace mutrace
