// The other side of mutrace.h. The program takes and releases these locks itself.

#include <cstring>

#include "preload/entry/lock_calls.hpp"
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
  static constexpr bool kMayBeRetaken = true;
  static bool is_retakable(Object* /*lock*/, std::int32_t /*tid*/) { return true; }
  static int unlock(Object* /*lock*/) { return 0; }
};

struct AnnotatedShared : Annotated {
  static constexpr Mode kMode = Mode::shared;
};

[[gnu::noinline]] void announce(int event, const volatile void* lock, Mode mode,
                                std::uintptr_t caller, Patience patience = Patience::endless) {
  Call call = call_to<Annotated>(Act::acquire, lock, caller);
  if (event == MUTRACE_EVENT_WAIT_BEGIN) announce_wait(call, mode);
  if (event == MUTRACE_EVENT_WAIT_ABANDONED) end_announced_wait(call, mode, Wait::Phase::timed_out);
  if (event == MUTRACE_EVENT_ACQUIRED) record_acquired(call, mode, patience);
  if (event == MUTRACE_EVENT_TRY_FAILED) record_failed_try(call, mode);
}

template <Patience kPatience>
[[gnu::noinline]] void acquired(const volatile void* lock, Mode mode, std::uintptr_t caller) {
  const bool is_done =
      quick::is_open(this_thread) && this_thread.ledgers[0]->open_waits == 0 &&
      (mode == Mode::shared ? is_taken_quickly<AnnotatedShared, kPatience>(lock, caller)
                            : is_taken_quickly<Annotated, kPatience>(lock, caller));
  if (!is_done) announce(MUTRACE_EVENT_ACQUIRED, lock, mode, caller, kPatience);
}

[[gnu::noinline]] void give_name(const volatile void* lock, const char* name,
                                 std::uintptr_t caller) {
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
  const Mode mode =
      (mode_number & ~MUTRACE_TRIED) == MUTRACE_SHARED ? Mode::shared : Mode::exclusive;
  const std::uintptr_t caller = MUTRACE_CALLER();
  switch (event) {
    case MUTRACE_EVENT_NAME:
      if (name != nullptr) give_name(lock, name, caller);
      break;
    case MUTRACE_EVENT_CREATED:
      created<Annotated>(0, lock, caller);
      break;
    case MUTRACE_EVENT_DESTROYED:
      destroy<Annotated>(lock, caller, Annotated::unlock);
      break;
    case MUTRACE_EVENT_WAIT_BEGIN:
    case MUTRACE_EVENT_WAIT_ABANDONED:
    case MUTRACE_EVENT_TRY_FAILED:
      return announce(event, lock, mode, caller);
    case MUTRACE_EVENT_ACQUIRED:
      return (mode_number & MUTRACE_TRIED) != 0
                 ? acquired<Patience::until_deadline>(lock, mode, caller)
                 : acquired<Patience::endless>(lock, mode, caller);
    case MUTRACE_EVENT_RELEASING:
      unlock<Annotated>(lock, caller);
      break;
    default:  // It is from a newer header.
      break;
  }
}

}  // namespace mutrace
