#pragma once

// The recorder's only way into the kernel. libc's wrappers set errno, some are cancellation points,
// and the program may have replaced them. Everything here is async-signal-safe.

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <type_traits>

#include "preload/base/filters.hpp"
#include "preload/base/glibc.hpp"

namespace mutrace::sys {

/// Not in older headers.
inline constexpr long kPidfdOpen = 434;
inline constexpr long kCloseRange = 436;

/// Every system call that the library makes for itself.
inline constexpr auto kCalls = std::to_array<long>({SYS_chdir,
                                                    SYS_clock_getres,
                                                    SYS_clock_gettime,
                                                    SYS_clone,
                                                    SYS_close,
                                                    kCloseRange,
                                                    SYS_dup3,
                                                    SYS_execve,
                                                    SYS_exit_group,
                                                    SYS_faccessat,
                                                    SYS_fchmod,
                                                    SYS_fcntl,
                                                    SYS_flock,
                                                    SYS_ftruncate,
                                                    SYS_futex,
                                                    SYS_getcwd,
                                                    SYS_getpid,
                                                    SYS_getppid,
                                                    SYS_getrusage,
                                                    SYS_getsid,
                                                    SYS_gettid,
                                                    SYS_getxattr,
                                                    SYS_kill,
                                                    SYS_madvise,
                                                    SYS_memfd_create,
                                                    SYS_mmap,
                                                    SYS_mremap,
                                                    SYS_munmap,
                                                    SYS_newfstatat,
                                                    SYS_openat,
                                                    kPidfdOpen,
                                                    SYS_ppoll,
                                                    SYS_prctl,
                                                    SYS_pread64,
                                                    SYS_prlimit64,
                                                    SYS_read,
                                                    SYS_readlinkat,
                                                    SYS_renameat,
                                                    SYS_rt_sigaction,
                                                    SYS_rt_sigpending,
                                                    SYS_rt_sigprocmask,
                                                    SYS_rt_sigtimedwait,
                                                    SYS_sched_getaffinity,
                                                    SYS_sched_getscheduler,
                                                    SYS_setsid,
                                                    SYS_tgkill,
                                                    SYS_unlinkat,
                                                    SYS_utimensat,
                                                    SYS_wait4,
                                                    SYS_waitid,
                                                    SYS_write});

/// But for these, which only let processes share a reporter. Under a filter that we cannot read, a
/// child tries them first.
inline constexpr auto kTriedCalls = std::to_array<long>(
    {SYS_accept4, SYS_bind, SYS_connect, SYS_getegid, SYS_geteuid, SYS_getsockopt, SYS_listen,
     SYS_recvmsg, SYS_sendmsg, SYS_shutdown, SYS_socket});

/// And for this, which the reporter tries when it is first wanted.
inline constexpr long kCopyMemory = SYS_process_vm_readv;

/// One of those. Any other does not compile.
struct Number {
  consteval Number(long number) : value(number) {  // NOLINT(google-explicit-constructor)
    if (number != kCopyMemory &&
        std::count(kCalls.begin(), kCalls.end(), number) +
                std::count(kTriedCalls.begin(), kTriedCalls.end(), number) ==
            0)
      __builtin_unreachable();
  }
  long value;
};

template <typename T>
long word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

/// For a call that the program would have made without us. Returns the result, or minus errno.
template <typename... Arguments>
long call_for_program(long number, Arguments... arguments) {
  const std::array<long, 6> a{word(arguments)...};
#if defined(__x86_64__)
  register long r10 asm("r10") = a[3];
  register long r8 asm("r8") = a[4];
  register long r9 asm("r9") = a[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a[0]), "S"(a[1]), "d"(a[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  const long a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3], a4 = a[4], a5 = a[5];
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a0;
  register long x1 asm("x1") = a1;
  register long x2 asm("x2") = a2;
  register long x3 asm("x3") = a3;
  register long x4 asm("x4") = a4;
  register long x5 asm("x5") = a5;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
#else
#error "mutrace supports x86-64 and AArch64"
#endif
}

inline bool failed(long result) { return result < 0 && result > -4096; }

/// Whether the program's own filters let it live through that call.
template <typename... Arguments>
bool is_allowed(Number number, Arguments... arguments) {
  return !filters.any() || filters.are_harmless_to(number.value, {word(arguments)...});
}

/// For a call of our own. It fails with EPERM unless it is allowed.
template <typename... Arguments>
long call(Number number, Arguments... arguments) {
  return is_allowed(number, arguments...) ? call_for_program(number.value, arguments...) : -EPERM;
}

inline int process_id() {
  const long id = call(SYS_getpid);
  return id > 0 ? static_cast<int>(id) : filters.pid;
}

inline int thread_id() {
  if (const long id = call(SYS_gettid); id > 0) return static_cast<int>(id);
  // glibc knows it too, and makes the number of a thread's clock from it.
  clockid_t clock = 0;
  glibc_pthread_getcpuclockid(glibc_pthread_self(), &clock);
  return ~(clock >> 3);
}

inline timespec milliseconds(long count) { return {count / 1000, count % 1000 * 1'000'000}; }

/// Sleeps while the 32 bits at `word` equal `expected`. Works across processes.
template <typename T>
void futex_wait(const void* word, T expected, long limit_ms) {
  const timespec limit = milliseconds(limit_ms);
  call(SYS_futex, word, FUTEX_WAIT, expected, &limit);
}

inline void futex_wake_all(const void* word) { call(SYS_futex, word, FUTEX_WAKE, INT32_MAX); }

inline std::int64_t process_cpu_ns() {
  timespec time{};
  call(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline void sleep_ms(long count) {
  const std::uint32_t never_changes = 0;
  futex_wait(&never_changes, 0, count);
}

constexpr std::uint64_t signal_bit(int signal) { return std::uint64_t{1} << (signal - 1); }

/// glibc's SIGSETXID. None of its functions will block it, catch it or show it to the program.
inline constexpr int kHiddenSignal = 33;

/// As the kernel has it, on both machines.
struct SignalAction {
  void (*handler)(int, siginfo_t*, void*);
  unsigned long flags;
  void (*restorer)();
  std::uint64_t mask;

  static SignalAction of(int signal) {
    SignalAction action{};
    call(SYS_rt_sigaction, signal, nullptr, &action, sizeof mask);
    return action;
  }
  [[nodiscard]] bool is_caught() const { return word(handler) > word(SIG_IGN); }
  bool install(int signal) const {  // NOLINT(modernize-use-nodiscard)
    return call(SYS_rt_sigaction, signal, this, nullptr, sizeof mask) == 0;
  }
};

/// No handler runs on this thread, and it cannot be cancelled, while one of these lives.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    const std::uint64_t all = ~std::uint64_t{0};
    blocked_ = call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &saved_, sizeof all) == 0;
  }
  ~SignalsBlocked() {
    if (blocked_) call(SYS_rt_sigprocmask, SIG_SETMASK, &saved_, nullptr, sizeof saved_);
  }
  /// False only under a seccomp filter.
  explicit operator bool() const { return blocked_; }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  std::uint64_t saved_ = 0;
  bool blocked_;
};

/// Whether 8 bytes can be read. rt_sigprocmask copies them in before it rejects its first argument.
inline bool is_readable(std::uintptr_t address) {
  return address != 0 && call(SYS_rt_sigprocmask, -1, address, nullptr, 8) == -EINVAL;
}

inline std::uint64_t pending_signals() {
  std::uint64_t pending = 0;
  call(SYS_rt_sigpending, &pending, sizeof pending);
  return pending;
}

/// Which file a descriptor or a path refers to. Zero if none.
struct FileIdentity {
  std::uint64_t device;
  std::uint64_t inode;

  static FileIdentity of(int descriptor, const char* path = "") {
    struct stat status {};
    call(SYS_newfstatat, descriptor, path, &status, AT_EMPTY_PATH);
    return {status.st_dev, status.st_ino};
  }
  static FileIdentity of(const char* path) { return of(AT_FDCWD, path); }
  friend bool operator==(FileIdentity, FileIdentity) = default;
};

}  // namespace mutrace::sys
