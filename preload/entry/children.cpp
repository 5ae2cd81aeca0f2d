// Making children, and waiting for them. A program that waits for any child, and that adopts
// orphans, must not be given one of ours, nor wait for the keeper.

#include <sys/resource.h>
#include <sys/wait.h>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/adoption.hpp"
#include "preload/lifecycle/forks.hpp"
#include "preload/state/process.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(_Fork);  // NOLINT(bugprone-reserved-identifier)
MUTRACE_REAL(fork);
MUTRACE_REAL(wait);
MUTRACE_REAL(wait3);
MUTRACE_REAL(wait4);
MUTRACE_REAL(waitid);
MUTRACE_REAL(waitpid);

bool may_meet_ours() {
  return image.may_start_reporter && (recording.keeper_pid != 0 || adopts_orphans()) &&
         sys::is_allowed(SYS_waitid);
}

/// A handler that waits once for each SIGCHLD would hang if the child were kept from it.
bool may_be_in_handler() {
  std::uint64_t blocked = 0;
  sys::call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &blocked, sizeof blocked);
  return (blocked & sys::signal_bit(SIGCHLD)) != 0 && sys::SignalAction::of(SIGCHLD).is_caught();
}

/// The id of the next child of the program's own that has something to tell, which it keeps. Zero
/// or -1 as from waitpid(). `options` are waitid()'s.
pid_t find_child(int options) {
  constexpr int kAnyKind = __WALL | __WCLONE;
  for (;;) {
    // Only these options see the keeper, and no wait for all children may last until it ends.
    const bool hides_keeper =
        (options & kAnyKind) != 0 && recording.keeper_pid != 0 && has_only_keeper();
    siginfo_t child{};
    if (real_waitid(P_ALL, 0, &child, (hides_keeper ? options & ~kAnyKind : options) | WNOWAIT) !=
        0)
      return -1;
    if (child.si_pid == 0 || !is_process_of_ours(child.si_pid) ||
        ((options & WNOHANG) == 0 && may_be_in_handler()))
      return child.si_pid;
    sys::call(SYS_waitid, P_PID, child.si_pid, &child, (options | WNOHANG) & ~WNOWAIT, nullptr);
  }
}

pid_t wait_for_any(int* status, int options, rusage* usage) {
  const int saved_errno = errno;
  for (;;) {
    const pid_t child = find_child(options | WEXITED);
    if (child <= 0) return child;
    // Another thread may be quicker.
    const pid_t result = real_wait4(child, status, options | WNOHANG, usage);
    if (result > 0 || (result < 0 && errno != ECHILD)) return result;
    errno = saved_errno;
  }
}

}  // namespace

/// glibc has it from 2.34 on.
MUTRACE_EXPORT pid_t _Fork() noexcept {  // NOLINT(bugprone-reserved-identifier)
  return real__Fork.exists() ? fork_without_handlers([] { return real__Fork(); }) : real_fork();
}

MUTRACE_EXPORT pid_t wait(int* status) {
  return may_meet_ours() ? wait_for_any(status, 0, nullptr) : real_wait(status);
}

MUTRACE_EXPORT pid_t waitpid(pid_t pid, int* status, int options) {
  return pid == -1 && may_meet_ours() ? wait_for_any(status, options, nullptr)
                                      : real_waitpid(pid, status, options);
}

MUTRACE_EXPORT pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return may_meet_ours() ? wait_for_any(status, options, usage)
                         : real_wait3(status, options, usage);
}

MUTRACE_EXPORT pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  return pid == -1 && may_meet_ours() ? wait_for_any(status, options, usage)
                                      : real_wait4(pid, status, options, usage);
}

MUTRACE_EXPORT int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  if (type != P_ALL || info == nullptr || !may_meet_ours())
    return real_waitid(type, id, info, options);
  const int saved_errno = errno;
  for (;;) {
    const pid_t child = find_child(options);
    if (child == 0) info->si_pid = info->si_signo = 0;
    if (child <= 0) return child;
    const int result = real_waitid(P_PID, child, info, options | WNOHANG);
    if (result == 0 ? info->si_pid != 0 : errno != ECHILD) return result;
    errno = saved_errno;
  }
}

}  // namespace mutrace
