#include "preload/interpose/mutex.hpp"

#include "preload/interpose/real.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/quick.hpp"
#include "preload/record/release.hpp"

namespace mutrace {
namespace {

/// What came of the uncontended path.
enum class Quick { acquired, busy, not_taken };

[[gnu::always_inline]] inline bool may_inline(int kind) {
  return glibc::is_plain(kind) && image.may_inline;
}

/// A plain mutex goes this way even while it has waiters. If one of them finds it taken, glibc's
/// lock word says so at the release; if none does, this hold kept nobody waiting.
[[gnu::always_inline]] inline Quick try_plain_quickly(pthread_mutex_t* mutex,
                                                      std::uintptr_t caller) {
  if (!quick_path_is_open() || !may_inline(glibc::kind_of(mutex))) [[unlikely]] {
    return Quick::not_taken;
  }
  const Notes notes = glibc::notes_in(mutex, 0);
  if (quick_path_is_paused()) [[unlikely]] {
    if (!glibc::try_plain(mutex, local.tid)) return Quick::not_taken;
    notes.forget_holder();
    return Quick::acquired;
  }
  QuickAcquisition acquisition;
  if (!acquisition.prepare(mutex, notes, Mode::exclusive, caller)) [[unlikely]] {
    return Quick::not_taken;
  }
  if (!glibc::try_plain(mutex, local.tid)) [[unlikely]] {
    return Quick::busy;
  }
  acquisition.commit(notes, Mode::exclusive);
  return Quick::acquired;
}

Quick try_others_quickly(pthread_mutex_t* mutex, std::uintptr_t caller) {
  const int kind = glibc::kind_of(mutex);
  if (!quick_path_is_open() || !glibc::is_simple(kind) || may_inline(kind)) return Quick::not_taken;
  const Notes notes = glibc::notes_in(mutex, kind);
  QuickAcquisition acquisition;
  if (quick_path_is_paused() || notes.waiters->any() ||
      !acquisition.prepare(mutex, notes, Mode::exclusive, caller)) {
    return Quick::not_taken;
  }
  const int result = real_functions.mutex_trylock(mutex);
  if (result != 0) return result == EBUSY ? Quick::busy : Quick::not_taken;
  acquisition.commit(notes, Mode::exclusive);
  return Quick::acquired;
}

/// libunwind's own locks and destroyed mutexes go straight to glibc.
bool is_recorded(const pthread_mutex_t* mutex) {
  return !unwind::inside_libunwind && glibc::is_valid(glibc::kind_of(mutex));
}

bool is_orphaned_libunwind_lock() {
  return unwind::inside_libunwind && unwind::libunwind_locks_are_orphaned();
}

/// Peeks instead of trying. A mutex that is taken just after the peek shows it in its lock word.
template <typename Block>
int acquire_untried(pthread_mutex_t* mutex, const Request& request, Block block) {
  Acquisition acquisition(request);
  if (!acquisition) return block();
  if (acquisition.is_held_by_caller() && request.lock.type.variety == PTHREAD_MUTEX_RECURSIVE) {
    return acquisition.finish(block());
  }
  if (glibc::is_held(mutex)) {
    acquisition.begin_wait();
    return acquisition.finish(acquisition.block(block));
  }
  acquisition.expect_no_wait();
  const int result = acquisition.block(block);
  if (acquisition && (result == ETIMEDOUT || (result == 0 && glibc::was_slept_for(mutex)))) {
    acquisition.begin_wait_in_hindsight();
  }
  return acquisition.finish(result);
}

template <typename Block>
int acquire_mutex(pthread_mutex_t* mutex, std::uintptr_t caller, bool has_deadline, Quick quick,
                  Block block, Ticks busy_since = {}) {
  if (quick == Quick::not_taken) quick = try_others_quickly(mutex, caller);
  if (quick == Quick::acquired) return 0;
  prepare_image();
  if (!is_recorded(mutex)) return is_orphaned_libunwind_lock() ? 0 : block();
  const Request request{describe(mutex), Mode::exclusive,      caller,
                        has_deadline,    quick == Quick::busy, busy_since};
  if (!glibc::may_be_tried(glibc::kind_of(mutex))) return acquire_untried(mutex, request, block);
  return acquire(
      request, [&] { return real_functions.mutex_trylock(mutex); }, block);
}

[[gnu::noinline]] int lock_slowly(pthread_mutex_t* mutex, std::uintptr_t caller, Quick quick) {
  Ticks busy_since{};
  if (quick == Quick::busy) {
    busy_since = now();
    const Notes notes = glibc::notes_in(mutex, 0);
    QuickAcquisition acquisition;
    if (quick_path_is_open() && acquisition.prepare(mutex, notes, Mode::exclusive, caller) &&
        acquisition.retry(notes, busy_since, [&] { return glibc::try_plain(mutex, local.tid); })) {
      return 0;
    }
  }
  return acquire_mutex(
      mutex, caller, false, quick, [&] { return real_functions.mutex_lock(mutex); }, busy_since);
}

[[gnu::noinline]] int try_slowly(pthread_mutex_t* mutex, std::uintptr_t caller, Quick quick) {
  if (quick == Quick::not_taken) quick = try_others_quickly(mutex, caller);
  if (quick == Quick::acquired) return 0;
  const auto try_lock = [&, next = real().mutex_trylock] { return next(mutex); };
  if (!is_recorded(mutex)) return try_lock();
  return try_acquire({describe(mutex), Mode::exclusive, caller, false, quick == Quick::busy},
                     try_lock);
}

/// A mutex that another thread took may have a hold in that thread's tables.
[[gnu::always_inline]] inline bool unlock_goes_unrecorded(pthread_mutex_t* mutex) {
  return goes_unrecorded(mutex) && glibc::peek(mutex->__data.__owner) == local.tid;
}

[[gnu::noinline]] int unlock_slowly(pthread_mutex_t* mutex, std::uintptr_t caller) {
  const int kind = glibc::kind_of(mutex);
  const auto unlock = [&, next = real().mutex_unlock] { return next(mutex); };
  if (!is_recorded(mutex)) return is_orphaned_libunwind_lock() ? 0 : unlock();
  if (quick_path_is_open() && glibc::is_simple(kind) && !may_inline(kind) &&
      !glibc::notes_in(mutex, kind).waiters->any() && release_quickly(mutex)) {
    return unlock();
  }
  if (quick_path_is_open() && unlock_goes_unrecorded(mutex)) return unlock();
  return release(describe(mutex), caller, unlock);
}

[[gnu::noinline]] int lock_unless_paused(pthread_mutex_t* mutex, std::uintptr_t caller,
                                         Quick quick) {
  const int kind = glibc::kind_of(mutex);
  if (quick_path_is_open() && goes_unrecorded(mutex) && glibc::is_simple(kind)) {
    return acquire_unrecorded(glibc::notes_in(mutex, kind),
                              [=] { return real_functions.mutex_lock(mutex); });
  }
  return lock_slowly(mutex, caller, quick);
}

[[gnu::always_inline]] inline int lock(pthread_mutex_t* mutex, std::uintptr_t caller) {
  const Quick quick = try_plain_quickly(mutex, caller);
  if (quick == Quick::acquired) [[likely]] {
    return 0;
  }
  return lock_unless_paused(mutex, caller, quick);
}

[[gnu::always_inline]] inline int try_lock(pthread_mutex_t* mutex, std::uintptr_t caller) {
  const Quick quick = try_plain_quickly(mutex, caller);
  return quick == Quick::acquired ? 0 : try_slowly(mutex, caller, quick);
}

[[gnu::always_inline]] inline int unlock(pthread_mutex_t* mutex, std::uintptr_t caller) {
  if (quick_path_is_open() && may_inline(glibc::kind_of(mutex)) &&
      glibc::is_held_without_sleepers(mutex) &&
      (release_quickly(mutex) || unlock_goes_unrecorded(mutex))) [[likely]] {
    glibc::unlock_plain(mutex);
    return after_quick_release();
  }
  return unlock_slowly(mutex, caller);
}

}  // namespace

int lock_mutex(pthread_mutex_t* mutex, std::uintptr_t caller) { return lock(mutex, caller); }
int try_mutex(pthread_mutex_t* mutex, std::uintptr_t caller) { return try_lock(mutex, caller); }
int unlock_mutex(pthread_mutex_t* mutex, std::uintptr_t caller) { return unlock(mutex, caller); }

int lock_mutex_until(pthread_mutex_t* mutex, const timespec* deadline, std::uintptr_t caller) {
  return acquire_mutex(mutex, caller, true, try_plain_quickly(mutex, caller),
                       [&] { return real_functions.mutex_timedlock(mutex, deadline); });
}

int destroy_mutex(pthread_mutex_t* mutex, std::uintptr_t caller) {
  const RealFunctions& next = real();
  if (!is_recorded(mutex)) return next.mutex_destroy(mutex);
  const Lock described = describe(mutex);
  check_destroy(described, caller);
  const int result = next.mutex_destroy(mutex);
  if (result == 0) record_destroy(described, caller);
  return result;
}

MUTRACE_EXPORT int pthread_mutex_init(pthread_mutex_t* mutex,
                                      const pthread_mutexattr_t* attributes) noexcept {
  if (attributes == nullptr && quick_path_is_open() && skips_inits())
    return real_functions.mutex_init(mutex, attributes);
  const int result = real().mutex_init(mutex, attributes);
  if (result == 0 && is_recorded(mutex)) record_init(describe(mutex), MUTRACE_CALLER());
  return result;
}

MUTRACE_EXPORT int pthread_mutex_destroy(pthread_mutex_t* mutex) noexcept {
  if (quick_path_is_open() && quick_path_is_paused() && glibc::is_plain(glibc::kind_of(mutex)) &&
      glibc::notes_in(mutex, 0).stamp->load().bits == 0) {
    return real_functions.mutex_destroy(mutex);
  }
  return destroy_mutex(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return lock(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return try_lock(mutex, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_timedlock(pthread_mutex_t* mutex,
                                           const timespec* deadline) noexcept {
  return lock_mutex_until(mutex, deadline, MUTRACE_CALLER());
}

MUTRACE_EXPORT int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                           const timespec* deadline) noexcept {
  const auto block = [&] { return real().mutex_clocklock(mutex, clock, deadline); };
  // A try would succeed on a free mutex, and hide the EINVAL.
  if (!is_lock_clock(clock)) return block();
  const std::uintptr_t caller = MUTRACE_CALLER();
  return acquire_mutex(mutex, caller, true, try_plain_quickly(mutex, caller), block);
}

MUTRACE_EXPORT int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  return unlock(mutex, MUTRACE_CALLER());
}

}  // namespace mutrace
