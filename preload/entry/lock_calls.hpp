#pragma once

// What the exported functions that take and release a lock are made of. Each has two goes at the
// quick path, the first for the family's inlined locks if it has any, and then makes a Call.

#include <type_traits>

#include "preload/entry/calls.hpp"
#include "preload/record/call_timing.hpp"

namespace mutrace {

template <typename Family>
concept HasInlined = !std::is_void_v<typename Family::Inlined>;

template <typename Family>
using FirstGo = std::conditional_t<HasInlined<Family>, typename Family::Inlined, Family>;

template <typename Family>
[[gnu::always_inline]] inline bool is_inlined(ObjectOf<Family>* lock) {
  return HasInlined<Family> && FirstGo<Family>::may_go_quickly(lock) && image.may_inline;
}

template <typename Family, Patience kPatience, typename Block>
[[gnu::noinline]] int take_slowly(ObjectOf<Family>* lock, std::uintptr_t caller, Block block) {
  Call call = call_to<Family>(Act::acquire, lock, caller);
  return acquire(
      call, Family::kMode, kPatience, [&] { return Family::try_lock(lock); },
      [&] { return block(lock); });
}

/// For a call that the quick path has tried, and could not finish.
template <typename Family, Patience kPatience>
[[gnu::noinline]] int finish_try(ObjectOf<Family>* lock, std::uintptr_t caller, auto block,
                                 quick::Tried tried) {
  const Ticks since = kPatience != Patience::none ? now() : Ticks{};
  Call call = call_to<Family>(Act::acquire, lock, caller);
  if constexpr (kPatience == Patience::none) {
    tried == quick::Tried::busy ? record_failed_try(call, Family::kMode)
                                : record_acquired(call, Family::kMode, kPatience);
    return tried == quick::Tried::busy ? EBUSY : 0;
  }
  return wait_for(call, Family::kMode, kPatience, since, [&] {
    return tried == quick::Tried::marked ? FirstGo<Family>::block(lock) : block(lock);
  });
}

template <typename Family, Patience kPatience>
[[gnu::always_inline]] inline int after(quick::Tried tried, ObjectOf<Family>* lock,
                                        std::uintptr_t caller, auto block, auto next_go) {
  if (tried == quick::Tried::acquired) [[likely]] {
    return 0;
  }
  if (tried == quick::Tried::refused) return EBUSY;
  if (tried == quick::Tried::not_yet) return next_go(lock, caller, block);
  return finish_try<Family, kPatience>(lock, caller, block, tried);
}

/// A std::mutex has no init call.
template <typename Go>
[[gnu::noinline]] void note_first_use(ObjectOf<Go>* lock, std::uintptr_t caller) {
  quick::create<Go, false>(this_thread, lock, caller);
}

template <typename Family, Patience kPatience, typename Go = FirstGo<Family>, typename Block>
[[gnu::noinline]] int take_in_second_go(ObjectOf<Family>* lock, std::uintptr_t caller,
                                        Block block) {
  if constexpr (Go::kIsInlined) {
    if (!is_inlined<Family>(lock))
      return take_in_second_go<Family, kPatience, Family>(lock, caller, block);
    if (Go::notes_in(lock).stamp->own().bits == 0) note_first_use<Go>(lock, caller);
  }
  const quick::Tried tried = quick::acquire<Go, kPatience>(this_thread, lock, caller);
  return after<Family, kPatience>(tried, lock, caller, block,
                                  take_slowly<Family, kPatience, Block>);
}

template <typename Family, Patience kPatience, typename Block>
[[gnu::noinline]] int take_timed(ObjectOf<Family>* lock, std::uintptr_t caller, Block block) {
  CallTimer timer(this_thread, lock);
  const quick::Tried tried =
      is_inlined<Family>(lock)
          ? quick::acquire<FirstGo<Family>, kPatience>(this_thread, lock, caller)
          : quick::acquire<Family, kPatience>(this_thread, lock, caller);
  if (tried == quick::Tried::acquired) timer.stop(measure::CallTime::End::acquire);
  return after<Family, kPatience>(tried, lock, caller, block,
                                  take_in_second_go<Family, kPatience, FirstGo<Family>, Block>);
}

template <typename Family, Patience kPatience, typename Block>
[[gnu::always_inline]] inline int take(ObjectOf<Family>* lock, std::uintptr_t caller, Block block) {
  const quick::Tried tried =
      quick::acquire<FirstGo<Family>, kPatience, true>(this_thread, lock, caller);
  if (tried == quick::Tried::not_yet && is_to_be_timed(this_thread)) [[unlikely]] {
    return take_timed<Family, kPatience>(lock, caller, block);
  }
  return after<Family, kPatience>(tried, lock, caller, block,
                                  take_in_second_go<Family, kPatience, FirstGo<Family>, Block>);
}

/// For a lock that the thread has got by other means, with no wait that is open.
template <typename Family, Patience kPatience = Patience::endless>
[[gnu::always_inline]] inline bool is_taken_quickly(ObjectOf<Family>* lock, std::uintptr_t caller) {
  return quick::acquire<Taken<Family>, kPatience>(this_thread, lock, caller) ==
         quick::Tried::acquired;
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
[[gnu::always_inline]] inline int record_unlock(ObjectOf<Family>* lock, std::uintptr_t caller) {
  Call call = call_to<Family>(Act::release, lock, caller);
  return release(call, [&] {
    return is_inlined<Family>(lock) ? FirstGo<Family>::unlock(lock) : Family::unlock(lock);
  });
}

template <typename Family>
[[gnu::noinline]] int unlock_slowly(ObjectOf<Family>* lock, std::uintptr_t caller) {
  const int result = record_unlock<Family>(lock, caller);
  time_next_calls_if_due(this_thread);
  return result;
}

template <typename Family, typename Go = FirstGo<Family>>
[[gnu::noinline]] int unlock_in_second_go(ObjectOf<Family>* lock, std::uintptr_t caller) {
  if (Go::kIsInlined && !is_inlined<Family>(lock))
    return unlock_in_second_go<Family, Family>(lock, caller);
  if (!quick::release<Go>(this_thread, lock)) return unlock_slowly<Family>(lock, caller);
  return quick::and_settle(this_thread, [=] { return Go::unlock(lock); });
}

template <typename Family>
[[gnu::noinline]] int unlock_timed(ObjectOf<Family>* lock, std::uintptr_t caller) {
  CallTimer timer(this_thread, lock);
  const bool inlined = is_inlined<Family>(lock);
  if (!(inlined ? quick::release<FirstGo<Family>>(this_thread, lock)
                : quick::release<Family>(this_thread, lock)))
    return unlock_slowly<Family>(lock, caller);
  const int result = inlined ? FirstGo<Family>::unlock(lock) : Family::unlock(lock);
  timer.stop(measure::CallTime::End::release);
  return result;
}

template <typename Family>
[[gnu::always_inline]] inline int unlock(ObjectOf<Family>* lock, std::uintptr_t caller) {
  if (quick::release<FirstGo<Family>, true>(this_thread, lock)) [[likely]] {
    return quick::and_settle(this_thread, [=] { return FirstGo<Family>::unlock(lock); });
  }
  if (is_to_be_timed(this_thread)) [[unlikely]] {
    return unlock_timed<Family>(lock, caller);
  }
  return unlock_in_second_go<Family>(lock, caller);
}

}  // namespace mutrace
