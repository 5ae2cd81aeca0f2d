// Programs that put a seccomp filter on themselves, and then contend for a lock.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <mutex>

#include "tests/programs/scenario.hpp"

std::mutex busy_lock;

namespace {

enum class Listed { live, die };

/// The first argument says whether to call prctl(), or syscall() as libseccomp does.
void confine(Listed listed, const std::vector<long>& calls) {
  constexpr unsigned kKill = 0x8000'0000;  // SECCOMP_RET_KILL_PROCESS, which old headers lack
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long call : calls) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(call), 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, listed == Listed::live ? SECCOMP_RET_ALLOW : kKill));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, listed == Listed::live ? kKill : SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  tell("without_a_program", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr));
  if (arguments.at(0) == "prctl" ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0
                                 : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0)
    std::abort();
}

/// What threads, locks, malloc and the output need natively.
void keep_to_the_least(std::vector<long> more = {}) {
  constexpr long kRseq = SYS_write == 1 ? 334 : 293;  // On x86-64, and on AArch64.
  constexpr long kClone3 = 435;
  more.insert(more.end(),
              {SYS_futex, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_brk, SYS_clone, kClone3, kRseq,
               SYS_set_robust_list, SYS_exit, SYS_exit_group, SYS_write, SYS_nanosleep,
               SYS_clock_nanosleep, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_madvise});
  confine(Listed::live, more);
}

void contend() {
  in_threads(3, [] {
    for (int i = 0; i < 50; ++i) {
      const std::lock_guard guard(busy_lock);
      pause_for(200us);
    }
  });
}

void await_child() {
  int status = 0;
  waitpid(-1, &status, 0);
  tell("child", status);
}

}  // namespace

SCENARIO(without_timers) {
  confine(Listed::die, {SYS_timer_create});
  contend();
}

/// Each spinlock takes memory of the recorder's, so the arena has to grow.
SCENARIO(least) {
  keep_to_the_least();
  contend();
  static std::array<pthread_spinlock_t, 20'000> spinlocks;
  for (pthread_spinlock_t& each : spinlocks) pthread_spin_init(&each, PTHREAD_PROCESS_PRIVATE);
}

/// The filter does not let us stop that thread.
SCENARIO(exits_with_a_thread) {
  static std::atomic<bool> is_running = false;
  keep_to_the_least();
  contend();
  std::thread([] {
    is_running = true;
    pause_for(10s);
  }).detach();
  while (!is_running) pause_for(1ms);
}

SCENARIO(forks) {
  keep_to_the_least({SYS_wait4});
  contend();
  if (fork() != 0) return await_child();
  contend();
  _exit(0);
}

SCENARIO(starts_a_program) {
  confine(Listed::die, {SYS_memfd_create, SYS_flock});
  contend();
  std::array<char*, 3> command{program_invocation_name, const_cast<char*>("only_contends")};
  if (pid_t child = 0;
      posix_spawn(&child, command[0], nullptr, nullptr, command.data(), environ) == 0)
    await_child();
  execv(command[0], command.data());
}

SCENARIO(only_contends) { contend(); }

/// That turns the CPU's counter off too.
SCENARIO(strict) {
  contend();
  std::thread([] {
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) return;
    static pthread_mutex_t fresh = PTHREAD_MUTEX_INITIALIZER;
    lock_times(fresh, 1000);
    write(STDOUT_FILENO, "survived\n", 9);
    syscall(SYS_exit, 0);
  }).join();
}
