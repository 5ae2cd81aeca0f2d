#pragma once

// All that the recorder assumes about the inside of glibc's locks. The two ..._layout_is_known()
// functions test the part that it acts on.

#include <pthread.h>

#include <cstdint>

#include "preload/process/system.hpp"
#include "preload/record/notes.hpp"

namespace mutrace::glibc {

static_assert(sizeof(void*) == 8, "mutrace supports 64-bit programs only");

template <typename T, typename Field>
[[gnu::always_inline]] inline T* overlay(Field& field) {
  return reinterpret_cast<T*>(&field);
}

template <typename T>
[[gnu::always_inline]] inline T peek(const T& field) {
  return __atomic_load_n(&field, __ATOMIC_RELAXED);
}

// ---- Mutexes

/// The bits of `__kind`. Static initializers compile some of them into programs.
enum MutexKind : int {
  kTypeMask = 3,
  kRobust = 16,
  kInherits = 32,
  kProtects = 64,
  kProcessShared = 128,
  kNeverElided = 512,
  kKnownBits = kTypeMask | kRobust | kInherits | kProtects | kProcessShared | 256 | kNeverElided,
};

[[gnu::always_inline]] inline int kind_of(const pthread_mutex_t* mutex) {
  return peek(mutex->__data.__kind);
}

/// The default mutex, which is also std::mutex.
constexpr bool is_plain(int kind) { return (kind & ~kNeverElided) == 0; }

/// Private, of any type, with no protocol.
constexpr bool is_simple(int kind) { return (kind & ~(kNeverElided | kTypeMask)) == 0; }

/// False for a destroyed mutex, among others.
constexpr bool is_valid(int kind) { return (kind & ~kKnownBits) == 0; }

/// A failed try on an unrecoverable robust mutex leaves it locked, and a second attempt on a
/// priority-protected one can give another result than the first would have.
constexpr bool may_be_tried(int kind) { return (kind & (kRobust | kProtects)) == 0; }

/// `__list` links robust mutexes only. `__spins` belongs to adaptive ones, which have no `__count`.
[[gnu::always_inline]] inline Notes notes_in(pthread_mutex_t* mutex, int kind) {
  using Holder = Shared<layout::Ref<layout::Stack>>;
  auto& data = mutex->__data;
  return {overlay<Shared<Stamp>>(data.__list.__prev), overlay<Waiters>(data.__list.__next),
          (kind & kTypeMask) == PTHREAD_MUTEX_ADAPTIVE_NP ? overlay<Holder>(data.__count)
                                                          : overlay<Holder>(data.__spins)};
}

inline Lock describe(pthread_mutex_t* mutex, int kind, bool may_stamp) {
  using Type = layout::LockType;
  const int traits = ((kind & kInherits) != 0 ? Type::kInherits : 0) |
                     ((kind & kProtects) != 0 ? Type::kProtects : 0) |
                     ((kind & kRobust) != 0 ? Type::kRobust : 0) |
                     ((kind & kProcessShared) != 0 ? Type::kProcessShared : 0);
  return {reinterpret_cast<std::uintptr_t>(mutex),
          {layout::Primitive::mutex, static_cast<std::uint8_t>(kind & kTypeMask),
           static_cast<std::uint8_t>(traits), 0},
          may_stamp && is_simple(kind) ? notes_in(mutex, kind) : Notes{}};
}

/// A priority-protected mutex keeps its ceiling above its state; the others hold a thread id or 1.
inline bool is_held(const pthread_mutex_t* mutex) {
  return (peek(mutex->__data.__lock) & ((kind_of(mutex) & kProtects) != 0 ? 3 : FUTEX_TID_MASK)) !=
         0;
}

/// For a mutex that may not be tried, and that the caller now holds: whether it had to sleep.
inline bool was_slept_for(const pthread_mutex_t* mutex) {
  const auto word = static_cast<unsigned>(peek(mutex->__data.__lock));
  return (word & ((kind_of(mutex) & kProtects) != 0 ? 2U : FUTEX_WAITERS)) != 0;
}

/// What glibc does to lock a plain mutex that is free.
[[gnu::always_inline]] inline bool try_plain(pthread_mutex_t* mutex, int tid) {
  int expected = 0;
  if (!__atomic_compare_exchange_n(&mutex->__data.__lock, &expected, 1, false, __ATOMIC_ACQUIRE,
                                   __ATOMIC_RELAXED)) [[unlikely]] {
    return false;
  }
  mutex->__data.__owner = tid;
  ++mutex->__data.__nusers;
  return true;
}

/// Whether a plain mutex is held, and no other thread has found it so and gone to sleep.
[[gnu::always_inline]] inline bool is_held_without_sleepers(const pthread_mutex_t* mutex) {
  return peek(mutex->__data.__lock) == 1;
}

/// What glibc does to unlock a plain mutex.
[[gnu::always_inline]] inline void unlock_plain(pthread_mutex_t* mutex) {
  mutex->__data.__owner = 0;
  --mutex->__data.__nusers;
  if (__atomic_exchange_n(&mutex->__data.__lock, 0, __ATOMIC_RELEASE) > 1) [[unlikely]] {
    sys::call(SYS_futex, &mutex->__data.__lock, FUTEX_WAKE_PRIVATE, 1);
  }
}

/// Whether the given functions do to a mutex, byte for byte, what the two above do.
template <typename Function>
bool mutex_layout_is_known(Function lock, Function unlock, int tid) {
  pthread_mutex_t theirs = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_t ours = PTHREAD_MUTEX_INITIALIZER;
  const auto same = [&] { return __builtin_memcmp(theirs.__size, ours.__size, sizeof ours) == 0; };
  lock(&theirs);
  try_plain(&ours, tid);
  const bool locks_alike = same();
  unlock(&theirs);
  unlock_plain(&ours);
  return locks_alike && same();
}

// ---- Read-write locks

[[gnu::always_inline]] inline bool is_private(const pthread_rwlock_t* rwlock) {
  return rwlock->__data.__shared == 0;
}

/// Two fields of padding, and the four bytes that round the structure up after `__flags`.
[[gnu::always_inline]] inline Notes notes_in(pthread_rwlock_t* rwlock) {
  constexpr std::size_t kAfterFlags = offsetof(pthread_rwlock_t, __data.__flags) + 4;
  static_assert(kAfterFlags + 4 == sizeof *rwlock);
  return {overlay<Shared<Stamp>>(rwlock->__data.__pad3), overlay<Waiters>(rwlock->__data.__pad2),
          overlay<Shared<layout::Ref<layout::Stack>>>(rwlock->__size[kAfterFlags])};
}

inline Lock describe(pthread_rwlock_t* rwlock, bool may_stamp) {
  const std::uint8_t traits = is_private(rwlock) ? 0 : layout::LockType::kProcessShared;
  return {
      reinterpret_cast<std::uintptr_t>(rwlock),
      {layout::Primitive::rwlock, static_cast<std::uint8_t>(rwlock->__data.__flags & 3), traits, 0},
      may_stamp && is_private(rwlock) ? notes_in(rwlock) : Notes{}};
}

/// `__readers` counts readers above three bits that concern writers.
inline constexpr int kReaderShift = 3;

/// What glibc does to take an rwlock for reading while no writer has a part in it.
[[gnu::always_inline]] inline bool try_read_without_writers(pthread_rwlock_t* rwlock) {
  constexpr unsigned kWritersOrTooMany = ((1U << kReaderShift) - 1) | 3U << 30;
  unsigned readers = peek(rwlock->__data.__readers);
  return (readers & kWritersOrTooMany) == 0 &&
         __atomic_compare_exchange_n(&rwlock->__data.__readers, &readers,
                                     readers + (1U << kReaderShift), false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

/// What glibc does to unlock an rwlock that has readers, while no writer has a part in it.
[[gnu::always_inline]] inline bool try_unlock_without_writers(pthread_rwlock_t* rwlock) {
  unsigned readers = peek(rwlock->__data.__readers);
  return readers != 0 && readers % (1U << kReaderShift) == 0 &&
         __atomic_compare_exchange_n(&rwlock->__data.__readers, &readers,
                                     readers - (1U << kReaderShift), false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED);
}

template <typename Function>
bool rwlock_layout_is_known(Function try_read, Function unlock) {
  pthread_rwlock_t theirs{.__size = {}};
  pthread_rwlock_t ours{.__size = {}};
  const auto same = [&] { return __builtin_memcmp(theirs.__size, ours.__size, sizeof ours) == 0; };
  return try_read(&theirs) == 0 && try_read_without_writers(&ours) && same() &&
         unlock(&theirs) == 0 && try_unlock_without_writers(&ours) && same();
}

// ---- Any lock

/// How many threads hold a lock for reading, for a caller that is one of them.
inline std::uint32_t readers_of(const Lock& lock) {
  if (lock.type.primitive != layout::Primitive::rwlock) return 1;
  return peek(reinterpret_cast<pthread_rwlock_t*>(lock.address)->__data.__readers) >> kReaderShift;
}

/// The thread that holds a mutex, or an rwlock for writing. Zero if glibc does not say.
inline int owner_of(const Lock& lock) {
  int owner = 0;
  if (lock.type.primitive == layout::Primitive::mutex) {
    owner = peek(reinterpret_cast<const pthread_mutex_t*>(lock.address)->__data.__owner);
  } else if (lock.type.primitive == layout::Primitive::rwlock) {
    owner = peek(reinterpret_cast<const pthread_rwlock_t*>(lock.address)->__data.__cur_writer);
  }
  return owner > 0 && owner <= FUTEX_TID_MASK ? owner : 0;
}

enum class Ownership { unknown, free, caller, other };

inline Ownership ownership_of(const Lock& lock, int tid) {
  if (lock.type.primitive == layout::Primitive::mutex &&
      !is_held(reinterpret_cast<const pthread_mutex_t*>(lock.address))) {
    return Ownership::free;
  }
  const int owner = owner_of(lock);
  if (owner == 0) return readers_of(lock) == 0 ? Ownership::free : Ownership::unknown;
  return owner == tid ? Ownership::caller : Ownership::other;
}

}  // namespace mutrace::glibc
