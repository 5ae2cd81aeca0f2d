// The other side of mutrace.h. The program takes and releases these locks itself, so each of our
// "real calls" only gives the result that it has announced.

#include <cstring>

#include "preload/entry/calls.hpp"
#include "preload/include/mutrace.h"
#include "preload/locks/mutex.hpp"
#include "preload/locks/rwlock.hpp"

namespace mutrace {
namespace {

struct Annotated : Family<const volatile void, Kind::custom> {
  static LockView describe(Object* lock) {
    LockView view = Family::describe(lock);
    view.rules = LockView::kRetakable;
    return view;
  }
  static int unlock(Object* /*lock*/) { return 0; }
};

void announce(const volatile void* lock, Mode mode, std::uintptr_t caller, int result) {
  const auto announced = [&] { return result; };
  const bool waits = result == kStillWaiting;
  Call call = call_to<Annotated>(Act::acquire, lock, caller);
  acquire(call, {mode, waits ? Patience::endless : Patience::none, announced, announced, waits});
}

void give_name(const volatile void* lock, const char* name, std::uintptr_t caller) {
  constexpr std::size_t kLongestName = 1024;
  void* const object = const_cast<void*>(lock);
  const std::array stamps{PlainMutex::notes_in(static_cast<pthread_mutex_t*>(object)).stamp,
                          Rwlock::notes_in(static_cast<pthread_rwlock_t*>(object)).stamp};
  Call call = call_to<Annotated>(Act::name, lock, caller);
  record_name(call, {name, strnlen(name, kLongestName)}, stamps);
}

}  // namespace

MUTRACE_EXPORT void mutrace_annotate(int event, const volatile void* lock, int mode_number,
                                     const char* name) {
  if (lock == nullptr) return;
  const Mode mode = mode_number == MUTRACE_SHARED ? Mode::shared : Mode::exclusive;
  const std::uintptr_t caller = MUTRACE_CALLER();
  // An event from a newer header is none of these.
  if (event == MUTRACE_EVENT_NAME && name != nullptr) give_name(lock, name, caller);
  if (event == MUTRACE_EVENT_CREATED) created<Annotated>(0, lock, caller);
  if (event == MUTRACE_EVENT_DESTROYED) destroy<Annotated>(lock, caller, Annotated::unlock);
  if (event == MUTRACE_EVENT_WAIT_BEGIN) announce(lock, mode, caller, kStillWaiting);
  if (event == MUTRACE_EVENT_WAIT_ABANDONED) announce(lock, mode, caller, ETIMEDOUT);
  if (event == MUTRACE_EVENT_ACQUIRED) announce(lock, mode, caller, 0);
  if (event == MUTRACE_EVENT_TRY_FAILED) announce(lock, mode, caller, EBUSY);
  if (event == MUTRACE_EVENT_RELEASING) unlock<Annotated>(lock, caller);
}

}  // namespace mutrace
