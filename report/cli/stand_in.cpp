#include "report/cli/stand_in.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>

#include "report/base/descriptor.hpp"
#include "report/capture/process_files.hpp"
#include "report/live/admission.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }
  Descriptor reader;
  Descriptor writer;
};

void raise_as_default(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

/// The terminal signals the program itself, except that a hangup goes to the session's leader.
bool is_meant_for(pid_t program, const siginfo_t& signal) {
  if (signal.si_code == SI_KERNEL)
    return signal.si_signo == SIGALRM || (signal.si_signo == SIGHUP && getsid(0) == getpid());
  return signal.si_code <= SI_USER && signal.si_pid != program && signal.si_pid != getpid();
}

/// Before Linux 6.15, a reporter learns what killed its program only from the zombie.
void leave_time_to_see_signal(pid_t program) {
  siginfo_t child{};
  if (waitid(P_PID, program, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0 &&
      child.si_code != CLD_EXITED)
    std::this_thread::sleep_for(100ms);
}

/// With us, the kernel would kill all that is left in the namespace. We do so for it, but spare the
/// reporters until they have finished.
void see_reporters_out() {
  const bool can_tell = has_own_proc();
  const auto limit = std::chrono::steady_clock::now() + (can_tell ? 60s : 5s);
  sigset_t wakers;
  sigemptyset(&wakers);
  sigaddset(&wakers, SIGCHLD);
  sigaddset(&wakers, SIGINT);
  for (const timespec nap{0, 50'000'000}; std::chrono::steady_clock::now() < limit;) {
    for (const pid_t pid : can_tell ? numbers_in("/proc") : std::vector<pid_t>()) {
      if (pid != 1 && !is_our_helper(pid)) kill(pid, SIGKILL);
    }
    pid_t child = 0;
    while ((child = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (child < 0 || sigtimedwait(&wakers, nullptr, &nap) == SIGINT) return;
  }
}

/// Returns the program's wait status once both have ended.
int relay_signals(pid_t program, pid_t watcher, Descriptor to_watcher) {
  sigset_t all;
  sigfillset(&all);
  std::optional<int> ending;
  int asked_to_stop = 0;
  bool is_stopped = false;
  while (!ending || watcher > 0) {
    siginfo_t signal{};
    const int number = sigwaitinfo(&all, &signal);
    if (number > 0 && !ending && is_meant_for(program, signal)) kill(program, number);
    // The user has lost patience with the report, which goes on without us.
    if (ending && number == SIGINT) break;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) asked_to_stop = number;
    int status = 0;
    if (getpid() == 1) leave_time_to_see_signal(program);
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      if (child == program) is_stopped = WIFSTOPPED(status);
      if (WIFSTOPPED(status) || WIFCONTINUED(status)) continue;
      if (child == watcher) watcher = 0;
      if (child != program) continue;
      ending = status;
      std::ignore = write(to_watcher.get(), &status, sizeof status);
    }
    // So that the shell sees its job stop.
    if (is_stopped && asked_to_stop != 0) raise_as_default(std::exchange(asked_to_stop, 0));
  }
  return ending.value_or(0);
}

}  // namespace

int stand_in_for(const std::function<int()>& become, const std::function<void(pid_t, int)>& watch) {
  Pipe exec_is_done;
  Pipe ending;
  sigset_t all;
  sigset_t programs_mask;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &programs_mask);
  const auto programs_handling = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t program = fork();
  if (program <= 0) {
    if (program == 0) {
      // Whoever kills us means the program. Yama lets our descendants read it.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) raise(SIGKILL);
      prctl(PR_SET_PTRACER, parent);
    }
    std::signal(SIGCHLD, programs_handling);
    sigprocmask(SIG_SETMASK, &programs_mask, nullptr);
    return become();
  }
  exec_is_done.writer = {};
  char nothing = 0;
  std::ignore = read(exec_is_done.reader.get(), &nothing, 1);
  exec_is_done.reader = {};

  const pid_t watcher = watch ? fork() : -1;
  if (watcher == 0) {
    // Like a reporter, it outlives whatever ends the job.
    setsid();
    ending.writer = {};
    watch(program, ending.reader.get());
    _exit(0);
  }
  prctl(PR_SET_NAME, kStandInName);
  // A pipe must end when the program closes it.
  close_all_but({ending.reader.get(), ending.writer.get()});
  const int status = relay_signals(program, watcher, std::move(ending.writer));
  if (getpid() == 1) see_reporters_out();
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  // Our core must not replace the program's.
  prctl(PR_SET_DUMPABLE, 0);
  raise_as_default(WTERMSIG(status));
  return 128 + WTERMSIG(status);
}

}  // namespace mutrace
