#pragma once

// What the exported functions are made of for a family that is slept on and not held.

#include "preload/entry/calls.hpp"
#include "preload/record/quick_signals.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {

template <typename Family>
[[gnu::always_inline]] inline int sleep_on(ObjectOf<Family>* object, std::uintptr_t caller,
                                           const SleepRequest& request, Retake* retake = nullptr) {
  Call call = call_to<Family>(Act::signal, object, caller);
  return sleep_in(call, request, retake);
}

template <typename Family>
[[gnu::noinline]] int wake_slowly(ObjectOf<Family>* object, std::uintptr_t caller, bool wakes_all,
                                  Callback real_call) {
  Call call = call_to<Family>(Act::signal, object, caller);
  record_wake(call, wakes_all);
  call.leave();
  return quick::is_open(this_thread) ? quick::and_settle(this_thread, real_call) : real_call();
}

template <typename Family, bool kWakesAll, auto& kReal>
[[gnu::noinline]] int wake_in_second_go(ObjectOf<Family>* object, std::uintptr_t caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(object);
  if (quick::wake<Family::kKind, kWakesAll, false>(this_thread, address))
    return kReal.resolved(object);
  return wake_slowly<Family>(object, caller, kWakesAll, [&] { return kReal(object); });
}

template <typename Family, bool kWakesAll, auto& kReal>
[[gnu::always_inline]] inline int wake(ObjectOf<Family>* object, std::uintptr_t caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(object);
  if (quick::wake<Family::kKind, kWakesAll, true>(this_thread, address)) [[likely]] {
    return kReal.resolved(object);
  }
  return wake_in_second_go<Family, kWakesAll, kReal>(object, caller);
}

}  // namespace mutrace
