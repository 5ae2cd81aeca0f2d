// pthread_once, and so std::call_once. Its lock is held for as long as the initializer runs.
//
// An initializer may throw or be cancelled, so we are in no visit while it runs. Its hold is
// recorded when it has returned, and only if it lasted long enough to keep another thread waiting.

#include <pthread.h>
#include <threads.h>

#include <utility>

#include "preload/entry/calls.hpp"
#include "preload/lifecycle/image.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_once);

using Once = Family<pthread_once_t, Kind::once>;

/// The bits of glibc's pthread_once_t.
constexpr int kRunning = 1;
constexpr int kDone = 2;
/// Set once we know that glibc is next in line. A sanitizer's pthread_once has other bits.
constinit Shared<int> done_bit{};

constexpr Ticks kNoticeable = Ticks::about_microseconds(5);

struct OnceCall {
  pthread_once_t* control;
  void (*routine)();
  std::uintptr_t caller;
  Ticks called_at = real_now();
  bool is_waiting = false;
  bool has_run = false;

  /// `ago` is on the real clock, since there may have been no recording then.
  static Ticks time_before(Ticks ago) {
    return std::max(now() - ago, arena.header().process.started.ticks);
  }

  void begin_wait(Ticks ago = {}) const {
    Call call = call_to<Once>(Act::acquire, control, caller);
    announce_wait(call, Mode::exclusive, call && ago ? time_before(ago) : Ticks{});
  }

  void end_wait() const {
    Call call = call_to<Once>(Act::acquire, control, caller);
    end_announced_wait(call, Mode::exclusive, Wait::Phase::acquired);
  }

  void record_hold(Ticks length) const {
    {
      Call call = call_to<Once>(Act::acquire, control, caller);
      if (!call) return;
      record_acquired(call, Mode::exclusive, Patience::endless, time_before(length));
    }
    Call call = call_to<Once>(Act::release, control, caller);
    release(call, [] { return 0; });
  }

  void initialize() {
    const auto address = reinterpret_cast<std::uintptr_t>(control);
    has_run = true;
    if (std::exchange(is_waiting, false)) end_wait();
    if (const Visit visit(this_thread, !is_single_threaded() ? admit_thread : nullptr); visit)
      add_claim(*visit, address, visit.stack_from(caller), callers_stack_pointer());
    const Ticks start = real_now();
    routine();
    const Ticks length = real_now() - start;
    if (const Visit visit(this_thread); visit) visit->claimed.end(address);
    if (length > kNoticeable && !is_single_threaded()) record_hold(length);
  }
};

constinit thread_local OnceCall* current_call [[gnu::tls_model("initial-exec")]] = nullptr;

[[gnu::noinline]] int run_once_slowly(pthread_once_t* control, void (*routine)(),
                                      std::uintptr_t caller) {
  if (image.state.acquire() != Image::State::ready || !image.is_profiled ||
      (done_bit.load() == 0 && !real_pthread_once.is_glibcs())) {
    return real_pthread_once(control, routine);
  }
  done_bit.store(kDone);
  OnceCall call{control, routine, caller};
  OnceCall* const interrupted = std::exchange(current_call, &call);
  const Ticks start = call.called_at;
  call.is_waiting = (peek(*control) & kRunning) != 0;
  if (call.is_waiting) call.begin_wait();
  const int result = real_pthread_once(control, [] { current_call->initialize(); });
  current_call = interrupted;
  // Another thread may have got in just after we had looked.
  const bool is_late = !call.is_waiting && !call.has_run && real_now() - start > kNoticeable * 20;
  if (is_late) call.begin_wait(real_now() - start);
  if (is_late || call.is_waiting) call.end_wait();
  return result;
}

[[gnu::always_inline]] inline int run_once(pthread_once_t* control, void (*routine)(),
                                           std::uintptr_t caller) {
  if ((__atomic_load_n(control, __ATOMIC_ACQUIRE) & done_bit.load()) != 0) [[likely]] {
    return 0;
  }
  return run_once_slowly(control, routine, caller);
}

}  // namespace

MUTRACE_EXPORT int pthread_once(pthread_once_t* control, void (*routine)()) {
  return run_once(control, routine, MUTRACE_CALLER());
}

MUTRACE_EXPORT void call_once(once_flag* flag, void (*routine)()) {
  run_once(&flag->__data, routine, MUTRACE_CALLER());
}

}  // namespace mutrace
