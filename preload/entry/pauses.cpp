// The sleeps and yields that a thread may make between two tries of a lock: see record/retries.hpp.

#include <sched.h>
#include <threads.h>
#include <unistd.h>

#include <ctime>

#include "preload/entry/calls.hpp"
#include "preload/entry/export.hpp"
#include "preload/locks/family.hpp"
#include "preload/record/retries.hpp"

namespace mutrace {
namespace {

using layout::Blocked;

MUTRACE_REAL(sched_yield);
MUTRACE_REAL(thrd_yield);
MUTRACE_REAL(sleep);
MUTRACE_REAL(usleep);
MUTRACE_REAL(nanosleep);
MUTRACE_REAL(clock_nanosleep);
MUTRACE_REAL(thrd_sleep);

/// A lone thread's sleep is a timer's, unless it has just been refused a lock.
[[gnu::always_inline]] inline bool is_watched(Blocked how) {
  if (this_thread.refused_at) return true;
  const bool is_recorded = this_thread.epoch == recording.open_epoch.load();
  return is_recorded && this_thread.depth.load() == 0 &&
         (how == Blocked::yield || recording.reporter.load() != ReporterState::not_needed_yet ||
          (this_thread.ledgers[0] != nullptr && this_thread.ledgers[0]->retries.lock != 0));
}

[[gnu::always_inline]] inline bool begin(Blocked how, std::uintptr_t caller, auto request_ns) {
  const auto describe = [=] { return LockView{0, {Kind::call, static_cast<std::uint8_t>(how)}}; };
  Call call(this_thread, admit_thread, Act::signal, describe, caller);
  if (!call) {
    this_thread.refused_at = {};
    return false;
  }
  begin_pause(call, request_ns());
  return true;
}

/// The pause itself is outside the recorder, so a cancellation or a jump needs no care.
[[gnu::noinline]] int watch(Blocked how, std::uintptr_t caller, auto request_ns, auto real_call) {
  if (!begin(how, caller, request_ns)) return real_call();
  const int result = real_call();
  bool may_try_again = false;
  if (const Visit visit(this_thread); visit) may_try_again = end_pause(*visit);
  if (may_try_again) this_thread.quick_epoch = ThreadState::kClosed;
  return result;
}

[[gnu::always_inline]] inline int pause(Blocked how, std::uintptr_t caller, auto request_ns,
                                        auto real_call) {
  return is_watched(how) ? watch(how, caller, request_ns, real_call) : real_call();
}

auto length(std::int64_t nanoseconds) {
  return [=] { return nanoseconds; };
}

/// With a bad pointer the real call fails, and must get the chance to. Any other than one into the
/// thread's own stack is left unread.
auto length(const timespec* time) {
  return [=]() -> std::int64_t {
    const auto address = reinterpret_cast<std::uintptr_t>(time);
    const std::uintptr_t here = callers_stack_pointer();
    const bool is_sound =
        here >= this_thread.stack.low && address >= here &&
        address < this_thread.stack.high - sizeof *time && here < this_thread.stack.high &&
        is_valid_deadline(CLOCK_MONOTONIC, time) && time->tv_sec >= 0 && time->tv_sec < 1000;
    return is_sound ? nanoseconds_in(*time) : 0;
  };
}

}  // namespace

MUTRACE_EXPORT int sched_yield() noexcept {
  return pause(Blocked::yield, MUTRACE_CALLER(), length(std::int64_t{}),
               [] { return real_sched_yield(); });
}

MUTRACE_EXPORT void thrd_yield() {
  pause(Blocked::yield, MUTRACE_CALLER(), length(std::int64_t{}), [] {
    real_thrd_yield();
    return 0;
  });
}

MUTRACE_EXPORT unsigned sleep(unsigned seconds) {
  return pause(Blocked::timer, MUTRACE_CALLER(),
               length(std::min(seconds, 1000U) * std::int64_t{1'000'000'000}),
               [=] { return static_cast<int>(real_sleep(seconds)); });
}

MUTRACE_EXPORT int usleep(useconds_t microseconds) {
  return pause(Blocked::timer, MUTRACE_CALLER(), length(microseconds * std::int64_t{1000}),
               [=] { return real_usleep(microseconds); });
}

MUTRACE_EXPORT int nanosleep(const timespec* time, timespec* left) {
  return pause(Blocked::timer, MUTRACE_CALLER(), length(time),
               [=] { return real_nanosleep(time, left); });
}

MUTRACE_EXPORT int clock_nanosleep(clockid_t clock, int flags, const timespec* time,
                                   timespec* left) {
  return pause(Blocked::timer, MUTRACE_CALLER(), length(flags == 0 ? time : nullptr),
               [=] { return real_clock_nanosleep(clock, flags, time, left); });
}

MUTRACE_EXPORT int thrd_sleep(const timespec* time, timespec* left) {
  return pause(Blocked::timer, MUTRACE_CALLER(), length(time),
               [=] { return real_thrd_sleep(time, left); });
}

}  // namespace mutrace
