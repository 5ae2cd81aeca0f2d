// syscall(), through which Rust, Abseil, folly, oneTBB and libstdc++ reach their futexes.

#include <unistd.h>

#include "preload/entry/calls.hpp"

namespace mutrace {

using SystemCall = long(long, long, long, long, long, long, long);

extern "C" {
MUTRACE_IN_TABLE RealSymbol mutrace_real_syscall{nullptr, "syscall"};
SystemCall mutrace_syscall_before_start, mutrace_futex;
}

// Any other call is passed on by a jump, with all registers and the stack as they came, since
// clone, vfork and sigreturn can tell the difference.
static_assert(offsetof(RealSymbol, address) == 0);
#define MUTRACE_TEXT(number) #number
#define MUTRACE_NUMBER(number) MUTRACE_TEXT(number)
#if defined(__x86_64__)
#define MUTRACE_DISPATCH \
  "endbr64\n cmp $" MUTRACE_NUMBER(SYS_futex) ", %edi\n je mutrace_futex\n" \
  "mov mutrace_real_syscall(%rip), %r11\n test %r11, %r11\n jz mutrace_syscall_before_start\n" \
  "jmp *%r11\n"
#else
#define MUTRACE_DISPATCH \
  "hint #34\n cmp w0, #" MUTRACE_NUMBER(SYS_futex) "\n b.eq mutrace_futex\n" \
  "adrp x16, mutrace_real_syscall\n ldr x16, [x16, #:lo12:mutrace_real_syscall]\n" \
  "cbz x16, mutrace_syscall_before_start\n br x16\n"
#endif
asm(".pushsection .text\n .p2align 4\n .globl syscall\n .type syscall, %function\n"
    "syscall:\n .cfi_startproc\n" MUTRACE_DISPATCH
    ".cfi_endproc\n .size syscall, . - syscall\n .popsection");

/// For the time before glibc's has been looked up, which may be while the loader is still at work.
long mutrace_syscall_before_start(long number, long a, long b, long c, long d, long e, long f) {
  const long result = sys::call(number, a, b, c, d, e, f);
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

}  // namespace

long mutrace_futex(long number, long address, long operation, long value, long timeout, long second,
                   long third) {
  constexpr int kLockPi2 = 13;
  auto* const real = mutrace_real_syscall.address != nullptr
                         ? reinterpret_cast<SystemCall*>(mutrace_real_syscall.address)
                         : mutrace_syscall_before_start;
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
      wake<Futex>(word, MUTRACE_CALLER(), static_cast<int>(value) > 1);
      break;
    case FUTEX_UNLOCK_PI:
      wake<Futex>(word, MUTRACE_CALLER(), false);
      break;
    default:
      break;
  }
  return real_call();
}

}  // namespace mutrace
