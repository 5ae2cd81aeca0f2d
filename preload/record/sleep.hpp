#pragma once

// Condition variables, semaphores and barriers. Nobody holds them, and a thread that sleeps on one
// is usually idle, so their waits are recorded like those for locks but count as no contention.

#include <cerrno>
#include <cstdint>

#include "preload/record/notes.hpp"
#include "preload/record/thread.hpp"
#include "preload/record/unwinding.hpp"

namespace mutrace {

inline Lock describe(const volatile void* object, layout::Primitive primitive) {
  return {reinterpret_cast<std::uintptr_t>(object), {primitive, 0, 0, 0}, {}};
}

/// The record of one call that may sleep.
class Sleep {
 public:
  /// A call that is not `expected` to sleep is recorded as a sleep only if it turns out slow.
  Sleep(Lock object, std::uintptr_t return_address, bool expected = true);

  /// Makes the real call, which returns 0 or an errno. `after_unwind` runs if it is cancelled.
  template <typename Call, typename AfterUnwind>
  int run(Call call, AfterUnwind after_unwind) {
    const int result = unless_unwound(call, [&] {
      finish(ECANCELED);
      after_unwind();
    });
    finish(result);
    return result;
  }

 private:
  void begin();
  void finish(int result);

  Lock object_;
  std::uintptr_t return_address_;
  Visit visit_;
  Site* site_ = nullptr;
  Ticks start_{};
  bool asleep_ = false;
};

void record_try(Lock semaphore, bool succeeded, std::uintptr_t return_address);

/// Before a signal, broadcast or post: a thread that it wakes may free the object at once.
void record_wake(Lock object, Measure measure, std::uintptr_t return_address);

}  // namespace mutrace
