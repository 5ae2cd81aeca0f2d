#include "preload/interpose/mutex.hpp"
#include "preload/interpose/real.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/quick.hpp"
#include "preload/record/release.hpp"

namespace mutrace {
namespace {

/// The uncontended path did not apply, so nothing was tried.
constexpr int kNotTried = -1;

Lock describe(pthread_rwlock_t* rwlock) {
  prepare_image();
  return glibc::describe(rwlock, image.may_stamp);
}

template <Mode kMode>
[[gnu::always_inline]] inline int try_real(pthread_rwlock_t* rwlock) {
  return kMode == Mode::shared ? real_functions.rwlock_tryrdlock(rwlock)
                               : real_functions.rwlock_trywrlock(rwlock);
}

[[gnu::always_inline]] inline bool may_go_quickly(pthread_rwlock_t* rwlock) {
  return quick_path_is_open() && glibc::is_private(rwlock) &&
         !glibc::notes_in(rwlock).waiters->any();
}

template <Mode kMode>
[[gnu::always_inline]] inline int try_quickly(pthread_rwlock_t* rwlock, std::uintptr_t caller) {
  const Notes notes = glibc::notes_in(rwlock);
  QuickAcquisition acquisition;
  if (!may_go_quickly(rwlock) || quick_path_is_paused() ||
      !acquisition.prepare(rwlock, notes, kMode, caller)) [[unlikely]] {
    return kNotTried;
  }
  const int result = try_real<kMode>(rwlock);
  if (result == 0) [[likely]] {
    acquisition.commit(notes, kMode);
  }
  return result;
}

template <Mode kMode, typename Block>
[[gnu::noinline]] int lock_slowly(pthread_rwlock_t* rwlock, std::uintptr_t caller,
                                  bool has_deadline, int tried, Block block) {
  return acquire(
      {describe(rwlock), kMode, caller, has_deadline, tried == EBUSY},
      [&] { return try_real<kMode>(rwlock); }, block);
}

template <Mode kMode, typename Block>
[[gnu::always_inline]] inline int lock(pthread_rwlock_t* rwlock, std::uintptr_t caller,
                                       bool has_deadline, Block block) {
  const int tried = try_quickly<kMode>(rwlock, caller);
  if (tried == 0) return 0;
  if (quick_path_is_open() && goes_unrecorded(rwlock) && glibc::is_private(rwlock)) {
    return acquire_unrecorded(glibc::notes_in(rwlock), block);
  }
  return lock_slowly<kMode>(rwlock, caller, has_deadline, tried, block);
}

template <Mode kMode, typename Block>
int lock_until(pthread_rwlock_t* rwlock, clockid_t clock, const timespec* deadline,
               std::uintptr_t caller, Block block) {
  // A try would succeed on a free lock, and hide the EINVAL.
  return is_valid_deadline(clock, deadline) ? lock<kMode>(rwlock, caller, true, block) : block();
}

template <Mode kMode>
int try_lock(pthread_rwlock_t* rwlock, std::uintptr_t caller) {
  const int tried = try_quickly<kMode>(rwlock, caller);
  if (tried == 0) return 0;
  return try_acquire({describe(rwlock), kMode, caller, false, tried == EBUSY},
                     [&] { return try_real<kMode>(rwlock); });
}

[[gnu::noinline]] int read_through_glibc(pthread_rwlock_t* rwlock, std::uintptr_t caller) {
  return lock<Mode::shared>(rwlock, caller, false,
                            [=] { return real_functions.rwlock_rdlock(rwlock); });
}

[[gnu::noinline]] int unlock_slowly(pthread_rwlock_t* rwlock, std::uintptr_t caller) {
  return release(describe(rwlock), caller, [&] { return real_functions.rwlock_unlock(rwlock); });
}

}  // namespace

MUTRACE_EXPORT int pthread_rwlock_init(pthread_rwlock_t* rwlock,
                                       const pthread_rwlockattr_t* attributes) noexcept {
  const int result = real().rwlock_init(rwlock, attributes);
  if (result == 0) record_init(describe(rwlock), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_rwlock_destroy(pthread_rwlock_t* rwlock) noexcept {
  const Lock described = describe(rwlock);
  check_destroy(described, MUTRACE_CALLER());
  const int result = real_functions.rwlock_destroy(rwlock);
  if (result == 0) record_destroy(described, MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_rwlock_rdlock(pthread_rwlock_t* rwlock) noexcept {
  const std::uintptr_t caller = MUTRACE_CALLER();
  const Notes notes = glibc::notes_in(rwlock);
  QuickAcquisition acquisition;
  if (!may_go_quickly(rwlock) || !image.may_inline) [[unlikely]] {
    return read_through_glibc(rwlock, caller);
  }
  if (quick_path_is_paused()) [[unlikely]] {
    if (goes_unrecorded(rwlock) && glibc::try_read_without_writers(rwlock)) {
      notes.forget_holder();
      return 0;
    }
  } else if (acquisition.prepare(rwlock, notes, Mode::shared, caller) &&
             glibc::try_read_without_writers(rwlock)) [[likely]] {
    acquisition.commit(notes, Mode::shared);
    return 0;
  }
  return read_through_glibc(rwlock, caller);
}

MUTRACE_EXPORT int pthread_rwlock_wrlock(pthread_rwlock_t* rwlock) noexcept {
  return lock<Mode::exclusive>(rwlock, MUTRACE_CALLER(), false,
                               [=] { return real_functions.rwlock_wrlock(rwlock); });
}

MUTRACE_EXPORT int pthread_rwlock_tryrdlock(pthread_rwlock_t* rwlock) noexcept {
  return try_lock<Mode::shared>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_trywrlock(pthread_rwlock_t* rwlock) noexcept {
  return try_lock<Mode::exclusive>(rwlock, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_rwlock_timedrdlock(pthread_rwlock_t* rwlock,
                                              const timespec* deadline) noexcept {
  return lock_until<Mode::shared>(rwlock, CLOCK_REALTIME, deadline, MUTRACE_CALLER(),
                                  [=] { return real().rwlock_timedrdlock(rwlock, deadline); });
}

MUTRACE_EXPORT int pthread_rwlock_timedwrlock(pthread_rwlock_t* rwlock,
                                              const timespec* deadline) noexcept {
  return lock_until<Mode::exclusive>(rwlock, CLOCK_REALTIME, deadline, MUTRACE_CALLER(),
                                     [=] { return real().rwlock_timedwrlock(rwlock, deadline); });
}

MUTRACE_EXPORT int pthread_rwlock_clockrdlock(pthread_rwlock_t* rwlock, clockid_t clock,
                                              const timespec* deadline) noexcept {
  return lock_until<Mode::shared>(rwlock, clock, deadline, MUTRACE_CALLER(), [=] {
    return real().rwlock_clockrdlock(rwlock, clock, deadline);
  });
}

MUTRACE_EXPORT int pthread_rwlock_clockwrlock(pthread_rwlock_t* rwlock, clockid_t clock,
                                              const timespec* deadline) noexcept {
  return lock_until<Mode::exclusive>(rwlock, clock, deadline, MUTRACE_CALLER(), [=] {
    return real().rwlock_clockwrlock(rwlock, clock, deadline);
  });
}

MUTRACE_EXPORT int pthread_rwlock_unlock(pthread_rwlock_t* rwlock) noexcept {
  if (may_go_quickly(rwlock) && (release_quickly(rwlock) || goes_unrecorded(rwlock))) [[likely]] {
    return image.may_inline && glibc::try_unlock_without_writers(rwlock)
               ? 0
               : real_functions.rwlock_unlock(rwlock);
  }
  return unlock_slowly(rwlock, MUTRACE_CALLER());
}

}  // namespace mutrace
