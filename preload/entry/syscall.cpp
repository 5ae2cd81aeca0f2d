// syscall(), through which Rust, Abseil, folly, oneTBB and libstdc++ reach their futexes, and
// libseccomp installs its filters.

#include <linux/sched.h>
#include <unistd.h>

#include "preload/entry/sleep_calls.hpp"
#include "preload/lifecycle/confinement.hpp"
#include "preload/lifecycle/forks.hpp"

namespace mutrace {

using SystemCall = long(long, long, long, long, long, long, long);

extern "C" {
MUTRACE_IN_TABLE RealSymbol mutrace_real_syscall{nullptr, "syscall"};
SystemCall mutrace_syscall_before_start, mutrace_futex, mutrace_confine, mutrace_fork;
}

// Any other call is passed on by a jump, with all registers and the stack as they came, since
// clone, vfork and sigreturn can tell the difference. A clone with no memory in common and no stack
// of its own is a fork.
static_assert(offsetof(RealSymbol, address) == 0 && CLONE_VM == 1 << 8);
#define MUTRACE_TEXT(number) #number
// clang-format off
#if defined(__x86_64__)
#define MUTRACE_ON(number, label) "cmp $" MUTRACE_TEXT(number) ", %edi\n je " label "\n"
#define MUTRACE_START "endbr64\n"
#define MUTRACE_REST \
  MUTRACE_ON(SYS_fork, "mutrace_fork") MUTRACE_ON(SYS_clone, "2f") \
  "1: mov mutrace_real_syscall(%rip), %r11\n test %r11, %r11\n jz mutrace_syscall_before_start\n" \
  "jmp *%r11\n" \
  "2: bt $8, %esi\n jc 1b\n test %rdx, %rdx\n jnz 1b\n jmp mutrace_fork\n"
#else
#define MUTRACE_ON(number, label) "cmp w0, #" MUTRACE_TEXT(number) "\n b.eq " label "\n"
#define MUTRACE_START "hint #34\n"
#define MUTRACE_REST \
  MUTRACE_ON(SYS_clone, "2f") \
  "1: adrp x16, mutrace_real_syscall\n ldr x16, [x16, #:lo12:mutrace_real_syscall]\n" \
  "cbz x16, mutrace_syscall_before_start\n br x16\n" \
  "2: tbnz x1, #8, 1b\n cbnz x2, 1b\n b mutrace_fork\n"
#endif
#define MUTRACE_DISPATCH \
  MUTRACE_START MUTRACE_ON(SYS_futex, "mutrace_futex") MUTRACE_ON(SYS_prctl, "mutrace_confine") \
  MUTRACE_ON(SYS_seccomp, "mutrace_confine") MUTRACE_REST
// clang-format on
asm(".pushsection .text\n .p2align 4\n .globl syscall\n .type syscall, %function\n"
    "syscall:\n .cfi_startproc\n" MUTRACE_DISPATCH
    ".cfi_endproc\n .size syscall, . - syscall\n .popsection");

/// For the time before glibc's has been looked up, which may be while the loader is still at work.
long mutrace_syscall_before_start(long number, long a, long b, long c, long d, long e, long f) {
  const long result = sys::call_for_program(number, a, b, c, d, e, f);
  if (!sys::failed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

namespace {

using Futex = Family<const std::uint32_t, Kind::futex>;

/// A thread made by a bare clone() has its parent's thread-local storage, and must leave it alone.
bool has_own_state() {
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return (here >= this_thread.stack.low && here < this_thread.stack.high) || this_thread.tid == 0 ||
         this_thread.tid == sys::thread_id();
}

SystemCall* real_syscall() {
  return mutrace_real_syscall.address != nullptr
             ? reinterpret_cast<SystemCall*>(mutrace_real_syscall.address)
             : mutrace_syscall_before_start;
}

}  // namespace

long mutrace_confine(long number, long a, long b, long c, long d, long e, long f) {
  long result = 0;
  call_that_may_confine(static_cast<int>(number), a, b, c, [&] {
    result = real_syscall()(number, a, b, c, d, e, f);
    return static_cast<int>(result);
  });
  return result;
}

long mutrace_fork(long number, long a, long b, long c, long d, long e, long f) {
  return fork_without_handlers(
      [&] { return static_cast<int>(real_syscall()(number, a, b, c, d, e, f)); });
}

long mutrace_futex(long number, long address, long operation, long value, long timeout, long second,
                   long third) {
  constexpr int kLockPi2 = 13;
  SystemCall* const real = real_syscall();
  const auto real_call = [&] {
    return real(number, address, operation, value, timeout, second, third);
  };
  const bool is_alone = is_single_threaded() &&
                        ((operation & FUTEX_PRIVATE_FLAG) != 0 || recording.epoch.load() == 0);
  if (real == mutrace_syscall_before_start || is_alone || !has_own_state()) return real_call();

  auto* const word = reinterpret_cast<const std::uint32_t*>(address);
  switch (static_cast<int>(operation) & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_LOCK_PI:
    case kLockPi2: {
      long result = 0;
      const auto sleep = [&] {
        result = real_call();
        // No error but these comes after a sleep.
        return result >= 0 ? 0 : errno == ETIMEDOUT || errno == EINTR ? errno : EAGAIN;
      };
      sleep_on<Futex>(word, MUTRACE_CALLER(),
                      {.real_call = sleep,
                       .has_deadline = timeout != 0,
                       .value = static_cast<std::uint32_t>(value)});
      return result;
    }
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_WAKE_OP:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
    case FUTEX_UNLOCK_PI: {
      const bool wakes_all =
          static_cast<int>(value) > 1 && (operation & FUTEX_CMD_MASK) != FUTEX_UNLOCK_PI;
      // A count of threads fits in an int.
      return wake_slowly<Futex>(word, MUTRACE_CALLER(), wakes_all,
                                [&] { return static_cast<int>(real_call()); });
    }
    default:
      return real_call();
  }
}

}  // namespace mutrace
