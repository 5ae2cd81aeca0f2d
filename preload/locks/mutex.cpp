#include "preload/locks/mutex.hpp"

#include <cstring>

#include "preload/base/glibc.hpp"

namespace mutrace {

MUTRACE_REAL(pthread_mutex_lock);
MUTRACE_REAL(pthread_mutex_trylock);
MUTRACE_REAL(pthread_mutex_unlock);

Occupancy Mutex::inspect(std::uintptr_t address) {
  // A priority-protected mutex keeps its ceiling above its state; the others hold a thread id or 1.
  const auto* const mutex = reinterpret_cast<const Object*>(address);
  const bool has_ceiling = (bits_of(mutex) & kProtects) != 0;
  const auto word = static_cast<unsigned>(peek(mutex->__data.__lock));
  return {.is_free = (word & (has_ceiling ? 3 : FUTEX_TID_MASK)) == 0,
          .owner = as_thread(peek(mutex->__data.__owner)),
          .was_slept_for = (word & (has_ceiling ? 2U : FUTEX_WAITERS)) != 0,
          .may_have_sleepers = is_awaited(mutex)};
}

void Mutex::mark_if_private(Object* mutex, const pthread_mutexattr_t* attributes) {
  int sharing = PTHREAD_PROCESS_SHARED;
  glibc_pthread_mutexattr_getpshared(attributes, &sharing);
  if (sharing == PTHREAD_PROCESS_PRIVATE) mutex->__data.__spins = kPrivateMark;
}

LockView Mutex::describe_any(Object* mutex, int bits) {
  const int type = bits & kTypeMask;
  const bool checks_owner = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK ||
                            (bits & (kRobust | kInherits | kProtects)) != 0;
  const int rules = (may_be_tried(mutex) ? 0 : LockView::kMayNotBeTried) |
                    (may_go_quickly(mutex) ? 0 : LockView::kIsInvalid) |
                    (type == PTHREAD_MUTEX_RECURSIVE ? LockView::kRetakable : 0) |
                    (checks_owner ? 0 : LockView::kAnyoneMayUnlock);
  return {reinterpret_cast<std::uintptr_t>(mutex), type_of(mutex), static_cast<std::uint8_t>(rules),
          is_simple(bits) ? notes_in(mutex, bits) : Notes{}, inspect};
}

bool PlainMutex::is_glibcs() {
  return real_pthread_mutex_lock.is_glibcs() && real_pthread_mutex_trylock.is_glibcs() &&
         real_pthread_mutex_unlock.is_glibcs();
}

bool PlainMutex::passes_self_test() {
  Object theirs = PTHREAD_MUTEX_INITIALIZER;
  Object ours = PTHREAD_MUTEX_INITIALIZER;
  const auto same = [&] { return std::memcmp(theirs.__size, ours.__size, sizeof ours) == 0; };
  return real_pthread_mutex_lock(&theirs) == 0 && try_lock(&ours) == 0 && same() &&
         real_pthread_mutex_unlock(&theirs) == 0 && unlock(&ours) == 0 && same();
}

}  // namespace mutrace
