#pragma once

// What the exported functions of every lock family are made of. Each tries the quick path, first
// for the family's inlined locks, and otherwise hands a Call to the recorder.

#include <cstdint>
#include <type_traits>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/locks/family.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/quick.hpp"
#include "preload/record/release.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {

template <typename Family>
using ObjectOf = typename Family::Object;

template <typename Family>
concept HasInlined = !std::is_void_v<typename Family::Inlined>;

template <typename Family>
[[gnu::always_inline]] inline Call call_to(Act act, ObjectOf<Family>* lock, std::uintptr_t caller) {
  return {this_thread, admit_thread, act, [=] { return Family::describe(lock); }, caller};
}

template <typename Family, Patience kPatience, typename Block>
[[gnu::noinline]] int take_slowly(ObjectOf<Family>* lock, std::uintptr_t caller, quick::Tried tried,
                                  Block block) {
  using quick::Tried;
  if constexpr (HasInlined<Family>) {
    using Inlined = typename Family::Inlined;
    if (tried == Tried::not_yet)
      tried = quick::acquire<Inlined, kPatience == Patience::endless>(this_thread, lock, caller);
  }
  if constexpr (Family::kHasNotes) {
    if (tried == Tried::not_yet) tried = quick::acquire<Family>(this_thread, lock, caller);
    if (tried == Tried::acquired) return 0;
  }
  const auto wait = [&] {
    if constexpr (requires { requires Family::Inlined::kBlocksInline; }) {
      if (tried == Tried::marked) return Family::Inlined::block(lock);
    }
    return block(lock);
  };
  const bool found_busy = tried != Tried::not_yet;
  const Ticks busy_since = found_busy && kPatience != Patience::none ? now() : Ticks{};
  Call call = call_to<Family>(Act::acquire, lock, caller);
  return acquire(call, {Family::kMode, kPatience, [&] { return Family::try_lock(lock); }, wait,
                        found_busy, busy_since});
}

template <typename Family, Patience kPatience, typename Block>
[[gnu::always_inline]] inline int take(ObjectOf<Family>* lock, std::uintptr_t caller, Block block) {
  quick::Tried tried = quick::Tried::not_yet;
  if constexpr (HasInlined<Family>) {
    tried = quick::acquire<typename Family::Inlined, kPatience == Patience::endless, true>(
        this_thread, lock, caller);
    if (tried == quick::Tried::acquired) [[likely]] {
      return 0;
    }
  }
  return take_slowly<Family, kPatience>(lock, caller, tried, block);
}

template <typename Family>
[[gnu::always_inline]] inline int lock(ObjectOf<Family>* lock, std::uintptr_t caller) {
  return take<Family, Patience::endless>(lock, caller, [](auto* it) { return Family::block(it); });
}

template <typename Family>
[[gnu::always_inline]] inline int try_lock(ObjectOf<Family>* lock, std::uintptr_t caller) {
  return take<Family, Patience::none>(lock, caller, [](auto* it) { return Family::try_lock(it); });
}

/// A try would succeed on a free lock, and hide the EINVAL that a call gets unless it `is_valid`.
template <typename Family>
int lock_until(ObjectOf<Family>* lock, std::uintptr_t caller, bool is_valid, Callback real_call) {
  if (!is_valid) return real_call();
  return take<Family, Patience::until_deadline>(lock, caller, [&](auto*) { return real_call(); });
}

template <typename Family>
[[gnu::noinline]] int unlock_slowly(ObjectOf<Family>* lock, std::uintptr_t caller) {
  if constexpr (Family::kHasNotes) {
    if (quick::release<Family>(this_thread, lock)) return quick::unlock<Family>(this_thread, lock);
  }
  Call call = call_to<Family>(Act::release, lock, caller);
  return release(call, [&] { return Family::unlock(lock); });
}

template <typename Family>
[[gnu::always_inline]] inline int unlock(ObjectOf<Family>* lock, std::uintptr_t caller) {
  if constexpr (HasInlined<Family>) {
    using Inlined = typename Family::Inlined;
    if (quick::release<Inlined>(this_thread, lock)) [[likely]] {
      return quick::unlock<Inlined>(this_thread, lock);
    }
  }
  return unlock_slowly<Family>(lock, caller);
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
  if (result != 0) return result;
  if constexpr (Family::kHasNotes) {
    if (quick::create(this_thread, Family::describe(lock), caller)) return 0;
  }
  create_slowly<Family>(lock, caller);
  return 0;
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
  if constexpr (Family::kHasNotes) {
    if (quick::is_open(this_thread) && Family::has_notes(lock)) {
      const Notes notes = Family::notes_in(lock);
      if (notes.stamp->load().bits == 0) return real_destroy(lock);
      if (Sum* const deaths = quick::deaths_of<Family>(this_thread, lock)) {
        deaths->count.increment();
        notes.stamp->store({});
        notes.holder->store({});
        return real_destroy(lock);
      }
    }
  }
  return destroy_slowly<Family>(lock, caller, real_destroy);
}

/// For a family that is slept on and not held.
template <typename Family>
[[gnu::always_inline]] inline int sleep_on(ObjectOf<Family>* object, std::uintptr_t caller,
                                           const SleepRequest& request, Retake* retake = nullptr) {
  Call call = call_to<Family>(Act::signal, object, caller);
  return sleep_in(call, request, retake);
}

template <typename Family>
void wake(ObjectOf<Family>* object, std::uintptr_t caller, bool wakes_all) {
  Call call = call_to<Family>(Act::signal, object, caller);
  record_wake(call, wakes_all);
}

}  // namespace mutrace
