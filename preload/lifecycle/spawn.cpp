// A child that has no exit signal raises no SIGCHLD, and an ordinary wait does not see it. But exec
// makes any child an ordinary one, so the reporter needs another parent than the program. As a rule
// that is an intermediate child, which ends at once and leaves the reporter to init.
//
// Where the program is init itself, or a subreaper, the reporter would come back to it. There its
// parent is the keeper: a child without an exit signal that stays until the reporter has ended.

#include "preload/lifecycle/spawn.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <new>

#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"
#include "preload/base/proc_files.hpp"
#include "preload/lifecycle/arena_file.hpp"
#include "preload/lifecycle/task_limits.hpp"
#include "preload/state/process.hpp"

// glibc's clone under the name that sanitizers and sandboxes do not replace.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);

namespace mutrace {
namespace {

constexpr std::string_view kNotStarted = "the reporter could not be started";
constexpr std::string_view kFewTasks = "the program is near its limit on processes and threads";

/// They are static because the caller's stack may be small.
enum class ChildStack : std::uint8_t { intermediate, keeper, reporter };
alignas(16) std::array<std::array<std::byte, 16 << 10>, 3> child_stacks;

/// Returns the child's id or minus errno.
int run_child(int (*function)(void*), ChildStack which, int flags, void* argument) {
  auto& stack = child_stacks[static_cast<std::size_t>(which)];
  // Nor may a child be left that we cannot collect.
  if (!sys::is_allowed(SYS_clone, flags, stack.data() + stack.size()) ||
      !sys::is_allowed(SYS_wait4, 1, nullptr, __WALL))
    return -EPERM;
  const int saved_errno = errno;
  const int child = __clone(function, stack.data() + stack.size(), flags, argument);
  const int result = child < 0 ? -errno : child;
  errno = saved_errno;
  return result;
}

LaunchFailure failure_to_start(int result) {
  return result == -EAGAIN ? LaunchFailure{kFewTasks, 0} : LaunchFailure{kNotStarted, -result};
}

void close_from(int first, int last) {
  if (first > last || sys::call(sys::kCloseRange, first, last, 0) == 0) return;
  constexpr int kMostToTry = 65536;
  for (int descriptor = first; descriptor <= std::min(last, kMostToTry); ++descriptor) {
    sys::call(SYS_close, descriptor);
  }
}

void duplicate(int from, int to) {
  if (from == to) {
    sys::call(SYS_fcntl, from, F_SETFD, 0);
  } else if (sys::call(SYS_dup3, from, to, 0) < 0) {
    sys::call(SYS_close, to);
  }
}

void raise_limits() {
  for (const int resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE, RLIMIT_CPU}) {
    rlimit limit{};
    if (sys::call(SYS_prlimit64, 0, resource, nullptr, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    sys::call(SYS_prlimit64, 0, resource, &limit, nullptr);
  }
}

/// The kernel counts the user's tasks for us, when the caller next makes one.
void shift_task_limit(long change) {
  rlimit limit{};
  if (sys::call(SYS_prlimit64, 0, RLIMIT_NPROC, nullptr, &limit) != 0 || limit.rlim_cur >= LONG_MAX)
    return;
  limit.rlim_cur =
      std::min<rlim_t>(std::max(static_cast<long>(limit.rlim_cur) + change, 0L), limit.rlim_max);
  sys::call(SYS_prlimit64, 0, RLIMIT_NPROC, &limit, nullptr);
}

struct Start {
  Launch& launch;
  const char* const* environment;
};

long exec_reporter(const Start& start) {
  if (clock_readers.closed_counter != nullptr) sys::call(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  const std::array<const char*, 3> arguments{"mutrace", layout::kReporterArgument, nullptr};
  return sys::call(SYS_execve, start.launch.reporter_path, arguments.data(), start.environment);
}

int become_reporter(void* argument) {
  const auto& start = *static_cast<Start*>(argument);
  Launch& launch = start.launch;
  sys::call(SYS_setsid);
  shift_task_limit(launch.spare_tasks);
  // Whoever connects is told the id of the process that made this call.
  const bool has_door = launch.door >= 0 && sys::call(SYS_listen, launch.door, INT_MAX) == 0;
  const long door =
      has_door ? sys::call(SYS_fcntl, launch.door, F_DUPFD, layout::kDoorDescriptor + 1) : -1;
  // The destination does not stay at 2: the loader's complaints are not for the user.
  const int spare = launch.arena == STDERR_FILENO ? STDERR_FILENO + 1 : STDERR_FILENO;
  duplicate(launch.destination, spare);
  duplicate(launch.arena, layout::kArenaDescriptor);
  duplicate(spare, layout::kDestinationDescriptor);
  duplicate(static_cast<int>(door), layout::kDoorDescriptor);
  sys::call(SYS_close, STDERR_FILENO);
  close_from(layout::kDoorDescriptor + 1, INT_MAX);
  // Opened now, as the program may be gone before the reporter has loaded.
  if (const long process = sys::call(sys::kPidfdOpen, launch.program, 0); process >= 0) {
    duplicate(static_cast<int>(process), layout::kProcessDescriptor);
  }

  launch.failure = {kNotStarted, static_cast<int>(-exec_reporter(start))};
  return 1;
}

/// The program's LD_LIBRARY_PATH may be how the reporter finds its libraries, or may lead to others
/// of the same names that it cannot use. Only a trial shows which: without descriptors, a reporter
/// that has loaded ends with 2.
bool fails_to_load(Start& start) {
  constexpr int kPatienceMs = 2000;
  const int trial = run_child(
      [](void* argument) {
        close_from(0, INT_MAX);
        exec_reporter(*static_cast<Start*>(argument));
        return 1;
      },
      ChildStack::reporter, CLONE_VM | CLONE_VFORK | SIGCHLD, &start);
  int status = 0;
  for (int i = 0; trial > 0 && sys::call(SYS_wait4, trial, &status, WNOHANG, nullptr) == 0; ++i) {
    if (i == kPatienceMs) sys::call(SYS_kill, trial, SIGKILL);
    sys::sleep_ms(1);
  }
  return WIFEXITED(status) && WEXITSTATUS(status) != 2;
}

void start_reporter(Launch& launch) {
  // A program that ignores SIGCHLD would have us lose our children's statuses.
  sys::SignalAction{}.install(SIGCHLD);
  Start start{launch, &image.environment[1]};
  if (*image.environment[0] != '\0' && fails_to_load(start))
    start.environment = image.environment.data();
  launch.reporter =
      run_child(become_reporter, ChildStack::reporter, CLONE_VM | CLONE_VFORK | SIGCHLD, &start);
  if (launch.reporter < 0) launch.failure = failure_to_start(launch.reporter);
  if (launch.reporter > 0 && launch.failure)
    sys::call(SYS_wait4, launch.reporter, nullptr, 0, nullptr);
}

/// In memory that the keeper shares with the intermediate child.
struct KeepersLaunch {
  Launch launch;
  Shared<std::uint32_t> is_done;
};

/// It is a copy of the program, so it gives up all of that but this library, where its stack is.
/// Then it holds no memory, and has no command line by which it could be taken for the program.
int be_keeper(void* argument) {
  auto& shared = *static_cast<KeepersLaunch*>(argument);
  sys::call(SYS_setsid);
  sys::call(SYS_prctl, PR_SET_NAME, layout::kKeeperName);
  start_reporter(shared.launch);
  const int reporter = shared.launch.failure ? 0 : shared.launch.reporter;
  close_from(0, INT_MAX);
  sys::call(SYS_chdir, "/");

  const auto own = find_library(reinterpret_cast<std::uintptr_t>(&child_stacks)).memory;
  const std::uintptr_t page = glibc_getauxval(AT_PAGESZ);
  const auto page_after = [&](std::uintptr_t address) {
    return (address + page - 1) / page * page;
  };
  const auto start = reinterpret_cast<std::uintptr_t>(own.data());
  const std::uintptr_t end = page_after(start + own.size());
  const std::uintptr_t top = page_after(glibc_getauxval(AT_EXECFN));
  shared.is_done.release(1);
  sys::futex_wake_all(&shared.is_done);
  if (!own.empty()) {
    sys::call(SYS_munmap, 0, start);
    if (top > end) sys::call(SYS_munmap, end, top - end);
  }
  if (reporter > 0) sys::call(SYS_wait4, reporter, nullptr, 0, nullptr);
  return static_cast<int>(sys::call(SYS_exit_group, 0));
}

void start_keeper(Launch& launch) {
  constexpr int kMostNaps = 500;
  const long memory = sys::call(SYS_mmap, nullptr, sizeof(KeepersLaunch), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (sys::failed(memory)) {
    launch.failure = {kNotStarted, static_cast<int>(-memory)};
    return;
  }
  auto& shared = *new (reinterpret_cast<void*>(memory)) KeepersLaunch{launch, {}};
  // It gets our parent, and our lack of an exit signal.
  const int keeper = run_child(be_keeper, ChildStack::keeper, CLONE_PARENT, &shared);
  for (int i = 0; keeper > 0 && i < kMostNaps && shared.is_done.acquire() == 0; ++i)
    sys::futex_wait(&shared.is_done, 0, 20);
  launch = shared.launch;
  launch.keeper = std::max(keeper, 0);
  if (shared.is_done.load() == 0) launch.failure = failure_to_start(std::min(keeper, 0));
  sys::call(SYS_munmap, memory, sizeof shared);
}

/// It has the program's memory, but only copies of its descriptors.
int be_intermediate(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  raise_limits();
  shift_task_limit(-launch.spare_tasks);
  if (launch.arena < 0) {
    close_from(0, launch.destination - 1);
    close_from(launch.destination + 1, INT_MAX);
    launch.failure = share_arena(launch.arena);
  }
  if (!launch.failure) launch.needs_keeper ? start_keeper(launch) : start_reporter(launch);
  return 0;
}

}  // namespace

bool survives(int (*calls)(void*)) {
  // Before Linux 5.16, a signal that would dump core kills all who share the memory.
  std::array<char, 16> buffer{};
  std::string_view release = read_start_of("/proc/sys/kernel/osrelease", buffer);
  const std::uint64_t major = number_in(take_until(release, '.'));
  const bool may_share = major * 1000 + number_in(release) >= 5016;
  const int child =
      run_child(calls, ChildStack::intermediate, may_share ? CLONE_VM | CLONE_VFORK : 0, nullptr);
  int status = -1;
  return child > 0 && sys::call(SYS_wait4, child, &status, __WALL, nullptr) == child && status == 0;
}

void spawn_reporter(Launch& launch) {
  if (!has_cgroup_tasks_to_spare(launch.spare_tasks)) {
    launch.failure = {kFewTasks, 0};
    return;
  }
  const int child =
      run_child(be_intermediate, ChildStack::intermediate, layout::kLaunchFlags, &launch);
  if (child < 0) launch.failure = {"no process could be started", -child};
  if (child > 0) sys::call(SYS_wait4, child, nullptr, __WALL, nullptr);
}

}  // namespace mutrace
