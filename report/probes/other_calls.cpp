#include "report/probes/other_calls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "preload/common/text.hpp"
#include "report/base/system_calls.hpp"
#include "report/capture/process_files.hpp"
#include "report/probes/filtered_calls.hpp"

namespace mutrace {
namespace {

using layout::Blocked;

/// Any other call is not explained. A futex wait that gets here is a join, or is recorded.
constexpr std::string_view kRestingCalls =
    "accept accept4 clock_nanosleep epoll_pwait epoll_pwait2 epoll_wait exit exit_group futex "
    "io_getevents io_pgetevents io_uring_enter mq_timedreceive msgrcv nanosleep pause poll ppoll "
    "pselect6 read readv recvfrom recvmmsg recvmsg restart_syscall rt_sigsuspend rt_sigtimedwait "
    "select wait4 waitid";

}  // namespace

/// `1: FLOCK ADVISORY WRITE 4711 08:01:1234 0 EOF`, and below it a line with `->` for each waiter.
pid_t file_holder_in(std::string_view locks, std::uint64_t inode) {
  const std::string wanted = fmt::format(":{}", inode);
  std::optional<pid_t> first;
  pid_t latest = 0;
  while (!locks.empty()) {
    std::istringstream line{std::string(take_until(locks, '\n'))};
    const std::vector<std::string> words(std::istream_iterator<std::string>(line), {});
    const bool is_waiter = words.size() > 1 && words[1] == "->";
    const std::size_t process = is_waiter ? 5 : 4;
    if (words.size() <= process + 1 || !words[process + 1].ends_with(wanted)) continue;
    if (is_waiter) return latest;
    latest = static_cast<pid_t>(
        std::clamp(std::strtol(words[process].c_str(), nullptr, 10), 0L, long{INT32_MAX}));
    // Without a waiter, nothing tells which of several is in the way.
    first = !first || first == latest ? latest : 0;
  }
  return first.value_or(0);
}

std::optional<OtherCall> OtherCalls::brief_timer(const std::string& call, const Stance& stance) {
  constexpr std::int64_t kBriefMs = 100;
  const auto& words = stance.arguments;
  std::uint64_t length = 0;
  if (sees_timers_ && call == "nanosleep") length = words[0];
  if (sees_timers_ && call == "clock_nanosleep" && words[1] == 0) length = words[2];
  // With no descriptor to wait for, these are sleeps.
  if ((call == "select" || call == "pselect6") && words[0] == 0) length = words[4];
  if (call == "ppoll" && words[1] == 0) length = words[2];
  const auto time = length != 0 ? space_.read<timespec>(length) : std::nullopt;
  const bool is_brief = (call == "poll" && words[1] == 0 && words[2] <= kBriefMs) ||
                        (time && time->tv_sec == 0 && time->tv_nsec <= kBriefMs * 1'000'000);
  return is_brief ? std::optional(OtherCall{Blocked::timer, call, 1}) : std::nullopt;
}

OtherCall OtherCalls::file_lock(const Task& task, std::uint64_t descriptor) const {
  const std::string link =
      fmt::format("/proc/{}/task/{}/fd/{}", kernel_.pid, task.tid(), static_cast<int>(descriptor));
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(link, error);
  struct stat status {};
  stat(link.c_str(), &status);
  return {Blocked::file_lock, error ? "an unknown file" : path, status.st_ino};
}

OtherCall OtherCalls::semaphore(const Stance& stance) {
  constexpr std::uint64_t kMostRead = 8;
  const auto set = static_cast<std::uint32_t>(stance.arguments[0]);
  std::vector<sembuf> operations(std::min(stance.arguments[2], kMostRead));
  space_.read(stance.arguments[1], std::as_writable_bytes(std::span(operations)));
  const auto waits =
      std::ranges::find_if(operations, [](const sembuf& each) { return each.sem_op <= 0; });
  const std::uint16_t number = waits != operations.end() ? waits->sem_num : 0;
  // What is to be undone if the process dies is a lock, and so is what is raised once it is zero.
  const bool is_lock = std::ranges::any_of(operations, [&](const sembuf& each) {
    return each.sem_num == number && ((each.sem_flg & SEM_UNDO) != 0 || each.sem_op > 0);
  });
  return {is_lock ? Blocked::sysv_lock : Blocked::sysv_semaphore,
          fmt::format("semaphore {} of set {}", number, set), std::uint64_t{set} << 16 | number};
}

std::optional<OtherCall> OtherCalls::blocked_in(Task& task, const Stance& stance) {
  if (stance.number < 0) {
    // A thread that a signal has stopped is in no call either.
    if (task.readiness().state != 'D') return std::nullopt;
    return OtherCall{Blocked::in_kernel, "a page fault", 0};
  }
  const std::string call = name_of_call(stance.number);
  const auto command = static_cast<int>(stance.arguments[1]);
  if (call == "flock" || (call == "fcntl" && (command == F_SETLKW || command == F_OFD_SETLKW)))
    return file_lock(task, stance.arguments[0]);
  if (call == "semop" || call == "semtimedop") return semaphore(stance);
  if (call == "clone" && stance.arguments[0] == layout::kLaunchFlags) return std::nullopt;
  if (position_in(kRestingCalls, call)) return brief_timer(call, stance);
  return OtherCall{Blocked::in_kernel, call, static_cast<std::uint64_t>(stance.number) + 2};
}

pid_t OtherCalls::holder_of(Blocked how, std::uint64_t object) {
  if (how == Blocked::file_lock) {
    // To read that file holds up all of the machine's file locks for a moment, and us for longer.
    if (const auto before = kernel_.now(); before >= file_locks_due_) {
      std::ostringstream text;
      text << std::ifstream("/proc/locks").rdbuf();
      file_locks_ = text.str();
      file_locks_due_ = before + std::max<Kernel::Length>(std::chrono::milliseconds(100),
                                                          (kernel_.now() - before) * 20);
    }
    return file_holder_in(file_locks_, object);
  }
  if (how < Blocked::sysv_semaphore) return 0;
  if (!shares_semaphores_) {
    std::error_code error;
    shares_semaphores_ = std::filesystem::equivalent(fmt::format("/proc/{}/ns/ipc", kernel_.pid),
                                                     "/proc/self/ns/ipc", error) &&
                         survives_call(SYS_semctl);
  }
  // While a thread waits for a lock, the latest operation on it has taken it.
  return *shares_semaphores_ ? std::max(semctl(static_cast<int>(object >> 16),
                                               static_cast<int>(object & 0xffff), GETPID),
                                        0)
                             : 0;
}

}  // namespace mutrace
