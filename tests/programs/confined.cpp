// Programs that put a seccomp filter on themselves, and then contend for a lock.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "tests/programs/scenario.hpp"

std::mutex busy_lock;

namespace {

enum class Listed { live, die };

/// The first argument says whether to call prctl(), or syscall() as libseccomp does.
void confine(Listed listed, const std::vector<long>& calls,
             unsigned penalty = SECCOMP_RET_KILL_PROCESS) {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const long call : calls) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(call), 0, 1));
    filter.push_back(
        BPF_STMT(BPF_RET | BPF_K, listed == Listed::live ? SECCOMP_RET_ALLOW : penalty));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, listed == Listed::live ? penalty : SECCOMP_RET_ALLOW));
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

std::array<char*, 3> other_program{program_invocation_name, const_cast<char*>("only_contends")};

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
  std::vector<std::string> texts;
  for (char** entry = environ; *entry != nullptr; ++entry) texts.emplace_back(*entry);
  std::vector<char*> copy(texts.size() + 1);
  std::ranges::transform(texts, copy.begin(), [](std::string& text) { return text.data(); });
  confine(Listed::die, {SYS_memfd_create, SYS_flock});
  contend();
  for (char** const variables : {environ, copy.data()}) {
    if (pid_t child = 0; posix_spawn(&child, other_program[0], nullptr, nullptr,
                                     other_program.data(), variables) == 0)
      await_child();
  }
  execv(other_program[0], other_program.data());
}

// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
SCENARIO(starts_a_program_by_vfork) {
  contend();
  if (vfork() != 0) return await_child();
  confine(Listed::die, {SYS_memfd_create, SYS_flock});
  execv(other_program[0], other_program.data());
  _exit(127);
}

/// Without its id, the child cannot be told from its parent.
SCENARIO(fails_to_start_a_program) {
  confine(Listed::die, {SYS_getpid}, SECCOMP_RET_ERRNO | EPERM);
  if (vfork() == 0) _exit(127);
  await_child();
  contend();
}
// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)

SCENARIO(only_logs) {
  confine(Listed::die, {SYS_memfd_create, SYS_kill}, SECCOMP_RET_LOG);
  contend();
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
