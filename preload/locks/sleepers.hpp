#pragma once

// All that we assume about the inside of glibc's semaphores and condition variables: whether one is
// process-shared, and whether anybody sleeps on it.

#include <pthread.h>
#include <semaphore.h>

#include "preload/locks/family.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

/// `Self` has is_process_shared() and is_awaited().
template <typename Self, typename Type, Kind kItsKind>
struct SleepFamily : Family<Type, kItsKind> {
  static layout::LockType type_of(Type* object) {
    using Traits = decltype(layout::LockType::traits);
    return {kItsKind, 0,
            Self::is_process_shared(object) ? Traits{layout::LockType::kProcessShared} : Traits{}};
  }
  static LockView describe(Type* object) {
    const auto inspect = [](std::uintptr_t address) {
      return Occupancy{.may_have_sleepers = Self::is_awaited(reinterpret_cast<Type*>(address))};
    };
    return {reinterpret_cast<std::uintptr_t>(object), type_of(object), 0, {}, inspect};
  }

 protected:
  static unsigned word_in(const Type* object, std::size_t number) {
    return peek(reinterpret_cast<const unsigned*>(object)[number]);
  }
};

/// Its words are the value, the number of sleepers, and a flag for the futex call.
struct Semaphore : SleepFamily<Semaphore, sem_t, Kind::semaphore> {
  static bool is_process_shared(Object* semaphore) { return word_in(semaphore, 2) != 0; }
  static bool is_awaited(Object* semaphore) { return word_in(semaphore, 1) != 0; }
};

/// One word counts the sleepers, above three flags. glibc 2.41 has moved it.
struct Condition : SleepFamily<Condition, pthread_cond_t, Kind::condition> {
  enum Flag : unsigned { kShared = 1, kOneSleeper = 8 };

  static unsigned flags_of(Object* condition) {
    return image.condition_flags_word != 0 ? word_in(condition, image.condition_flags_word) : 0;
  }
  static bool is_process_shared(Object* condition) { return (flags_of(condition) & kShared) != 0; }
  static bool is_awaited(Object* condition) { return flags_of(condition) >= kOneSleeper; }

  /// By a trial. Zero if it is not as we know it.
  static std::uint8_t find_flags_word();
};

extern MUTRACE_REAL_TYPE(pthread_cond_init) real_pthread_cond_init;

}  // namespace mutrace
