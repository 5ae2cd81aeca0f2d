// A signal is the only way to the stack of a running thread that needs no privilege. Three things
// keep this one from the program:
//
//  - The kernel looks at CPU timers on its tick, and the thread sends the signal to itself on its
//    way back to user mode. So the signal finds no system call to interrupt.
//  - It is the signal that glibc hides. Threads that block all signals still get it.
//  - It is not used beside a profiler's. Both would come on the same tick, and that profiler would
//    find our handler where the program was.

#include "preload/record/timers.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <charconv>
#include <utility>

#include "preload/record/inside.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

using Timer = layout::HolderSampling::Timer;

/// Far less than a tick, so that every tick that finds the thread running sets it off.
constexpr std::int64_t kIntervalNs = 10'000;

Shared<TimerRefusal>& refusal() { return arena.header().sampling.timer_refusal; }

Shared<std::uint32_t>& settled_slot(std::uint32_t owner) {
  return recording.timers.settled[owner % recording.timers.settled.size()];
}

/// Before these versions the signal came from the interrupt, and could end a sleep with EINTR.
bool kernel_defers_signal() {
#if defined(__x86_64__)
  constexpr std::pair kFirst{5, 10};
#else
  constexpr std::pair kFirst{5, 17};
#endif
  utsname system{};
  sys::call(SYS_uname, &system);
  std::pair version{0, 0};
  const char* const end = std::end(system.release) - 1;
  std::from_chars(std::from_chars(system.release, end, version.first).ptr + 1, end, version.second);
  return version >= kFirst;
}

/// Each takes up one of the signals that the user's processes may have queued.
std::uint32_t most_timers() {
  constexpr rlim_t kShare = 16;
  constexpr rlim_t kPlenty = 2048;
  rlimit limit{};
  sys::call(SYS_prlimit64, 0, RLIMIT_SIGPENDING, nullptr, &limit);
  return std::min(limit.rlim_cur / kShare, kPlenty);
}

bool are_refused() {
  if (refusal().load() == TimerRefusal::none &&
      (sys::SignalAction::of(SIGPROF).is_caught() || sys::SignalAction::of(SIGVTALRM).is_caught()))
    refusal().store(TimerRefusal::own_profiler);
  return refusal().load() != TimerRefusal::none;
}

void delete_timer(Timer timer) {
  if (timer.serial == 0 || timer.id < 0) return;
  sys::call(SYS_timer_delete, timer.id);
  recording.timers.count.fetch_add(-1);
}

/// The kernel kills a thread that gets our signal with no room for it, as inside the program's own
/// handler on a small stack. Handlers of faults do not count: they run when all is lost, and Rust
/// gives each thread a small stack for them.
bool may_fill_signal_stack() {
  for (int signal = 1; this_process.has_tight_signal_stack && signal < NSIG; ++signal) {
    if (signal == SIGSEGV || signal == SIGBUS || signal == sys::kHiddenSignal) continue;
    const sys::SignalAction action = sys::SignalAction::of(signal);
    if (action.is_caught() && (action.flags & SA_ONSTACK) != 0) return true;
  }
  return false;
}

bool has_room(const ucontext_t& context) {
  constexpr std::uintptr_t kNeeded = 2560;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const auto alternate = reinterpret_cast<std::uintptr_t>(context.uc_stack.ss_sp);
  if (here - alternate < context.uc_stack.ss_size) return here - alternate >= kNeeded;
  return here >= this_thread.stack.low + kNeeded && here < this_thread.stack.high;
}

void take_tick(Ledger& ledger, const siginfo_t& info, const ucontext_t& context) {
  constexpr std::uint32_t kMostIdleTicks = 50;
  constexpr std::uint32_t kThreadsPerTick = 256;
  if (!has_room(context)) return deny_timer(ledger);
  if (are_refused() || ++ledger.idle_ticks > kMostIdleTicks) return stop_timer(ledger);
  // Each tick reads every thread's slots.
  const std::uint32_t stride = 1 + recording.ledger_count.load() / kThreadsPerTick;
  if (this_thread.depth.load() != 0 || ++ledger.ticks % stride != 0) return;
  const Visit visit(this_thread);
  if (!visit || is_paused()) return;
  const Registers interrupted = registers_in(context);
  if (const KnownModule* const module = module_at(interrupted.pc, visit->slab);
      module != nullptr && module->is_recorder)
    return;
  // A long system call gets one signal for all of its ticks.
  const Ticks tick = recording.timers.tick;
  const std::int64_t passed = is_after_system_call(context)
                                  ? ticks_in(info.si_overrun * kIntervalNs).count / tick.count
                                  : 0;
  if (record_tick(visit, interrupted, tick * stride * std::max<std::int64_t>(passed, 1)))
    ledger.idle_ticks = 0;
}

void on_signal(int signal, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER) return this_process.setxid_handler(signal, info, context);
  if (this_thread.epoch == recording.epoch.load() && this_thread.ledgers[0] != nullptr)
    take_tick(*this_thread.ledgers[0], *info, *static_cast<ucontext_t*>(context));
}

/// glibc's handler is there from the second thread on. It ignores a timer's signal, so a tick that
/// comes while another thread is still in here does no harm.
bool install_handler() {
  if (recording.timers.has_handler.load() != 0) return true;
  sys::SignalAction action = sys::SignalAction::of(sys::kHiddenSignal);
  if (!action.is_caught() || (action.flags & SA_SIGINFO) == 0) return false;
  timespec tick{};
  const TimerRefusal cause =
      image.settings.enabled(settings::Id::no_timers)                   ? TimerRefusal::turned_off
      : !kernel_defers_signal()                                         ? TimerRefusal::old_kernel
      : sys::call(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &tick) != 0 ? TimerRefusal::refused
                                                                        : TimerRefusal::none;
  if (cause != TimerRefusal::none) {
    refusal().store(cause);
    return false;
  }
  if (!recording.timers.has_handler.replace_if(0, 1)) return true;
  recording.timers.tick = std::max(ticks_in(nanoseconds_in(tick)), Ticks{1});
  if (action.handler == on_signal) return true;  // From before a fork.
  this_process.setxid_handler = std::exchange(action.handler, on_signal);
  // Go and Erlang run on stacks that have no room for a signal. A handler of the program's may
  // interrupt ours and never return, and must not leave the signal blocked.
  action.flags |= SA_ONSTACK | SA_NODEFER;
  action.install(sys::kHiddenSignal);
  return true;
}

std::int32_t create_timer(std::int32_t tid) {
  if (recording.reporter.load() != ReporterState::running || recording.ending_thread.load() != 0 ||
      are_refused() || !install_handler() || recording.timers.count.load() >= most_timers() ||
      may_fill_signal_stack())
    return Timer::kDenied;
  // As pthread_getcpuclockid() makes it.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(tid) << 3 | 6);
  sigevent event{};
  event.sigev_signo = sys::kHiddenSignal;
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = tid;
  std::int32_t id = 0;
  if (const long result = sys::call(SYS_timer_create, clock, &event, &id); result != 0) {
    if (result != -EINVAL) refusal().store(TimerRefusal::refused);  // Or the thread has ended.
    return Timer::kDenied;
  }
  recording.timers.count.fetch_add(1);
  const itimerspec period{{0, kIntervalNs}, {0, kIntervalNs}};
  sys::call(SYS_timer_settime, id, 0, &period, nullptr);
  return id;
}

}  // namespace

void start_new_timer(Ledger& ledger) {
  const std::uint64_t serial = ledger.life.serial;
  const Timer old = ledger.sampling.timer.load();
  Timer timer{static_cast<std::uint32_t>(serial), Timer::kStarting};
  if (!image.samples || serial == 0 || old.serial == timer.serial || old.id == Timer::kStarting ||
      !ledger.sampling.timer.replace_if(old, timer))
    return;
  delete_timer(old);
  ledger.idle_ticks = 0;
  timer.id =
      ledger.stack_taker.was_cramped.load() != 0 ? Timer::kDenied : create_timer(ledger.life.tid);
  settled_slot(Stamp::owner_for(serial)).store(Stamp::owner_for(serial));
  ledger.sampling.timer.release(timer);
}

void start_timers_for_wait(const Call& call, Ticks at) {
  if (!image.samples) return;
  start_timer(*call);
  const LockView& lock = call.lock;
  if (!lock.has(LockView::kMayHaveReaders) && lock.notes.stamp != nullptr) {
    const std::uint32_t owner = lock.notes.stamp->load().owner();
    if (owner != 0 && settled_slot(owner).load() == owner) return;
  }
  // The search reads every thread's slots, so a thread that waits often must leave some out.
  constexpr Ticks kCost = Ticks::about_microseconds(20);
  constexpr std::uint64_t kBurst = 16;
  const Ticks cost = kCost * recording.ledger_count.load();
  if (call->search_debt > at + cost * kBurst || refusal().load() != TimerRefusal::none) return;
  call->search_debt = std::max(call->search_debt, at) + cost;
  for_each_ledger([&](Ledger& other) {
    if (!other.has_timer() && may_keep_out(other, lock.address)) start_timer(other);
  });
}

void start_timer_if_awaited(Ledger& ledger, std::uintptr_t address) {
  for_each_ledger([&](const Ledger& other) {
    for (const layout::Wait& wait : other.waits) {
      if (wait.phase.acquire() == layout::Wait::Phase::waiting && wait.address == address)
        start_timer(ledger);
    }
  });
}

void stop_timer(Ledger& ledger) {
  const Timer timer = ledger.sampling.timer.load();
  if (timer.id < 0 || !ledger.sampling.timer.replace_if(timer, {})) return;
  settled_slot(Stamp::owner_for(ledger.life.serial)).store(0);
  delete_timer(timer);
}

void deny_timer(Ledger& ledger) {
  ledger.stack_taker.was_cramped.store(1);
  stop_timer(ledger);
}

}  // namespace mutrace
