#pragma once

// What the exported functions of all families have in common: the Call, and init and destroy.

#include <cstdint>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/locks/family.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/quick_births.hpp"
#include "preload/record/release.hpp"

namespace mutrace {

template <typename Family>
using ObjectOf = typename Family::Object;

template <typename Family>
[[gnu::always_inline]] inline Call call_to(Act act, ObjectOf<Family>* lock, std::uintptr_t caller) {
  return {this_thread, admit_thread, act, [=] { return Family::describe(lock); }, caller};
}

template <typename Family>
[[gnu::noinline]] void create_slowly(ObjectOf<Family>* lock, std::uintptr_t caller) {
  Call call = call_to<Family>(Act::create, lock, caller);
  record_init(call);
}

/// For the `result` of an init call, which it returns.
template <typename Family>
[[gnu::always_inline]] inline int created(int result, ObjectOf<Family>* lock,
                                          std::uintptr_t caller) {
  if (result == 0 && !quick::create<Family, true>(this_thread, lock, caller))
    create_slowly<Family>(lock, caller);
  return result;
}

template <typename Family, typename Destroy>
[[gnu::noinline]] int destroy_slowly(ObjectOf<Family>* lock, std::uintptr_t caller,
                                     Destroy& real_destroy) {
  Call call = call_to<Family>(Act::destroy, lock, caller);
  return destroy(call, [&] { return real_destroy(lock); });
}

template <typename Family, typename Destroy>
[[gnu::always_inline]] inline int destroy(ObjectOf<Family>* lock, std::uintptr_t caller,
                                          Destroy& real_destroy) {
  if (quick::destroy<Family>(this_thread, lock)) return real_destroy(lock);
  return destroy_slowly<Family>(lock, caller, real_destroy);
}

}  // namespace mutrace
