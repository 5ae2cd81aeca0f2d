#include "report/capture/process_files.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <thread>

#include "preload/common/ticks.hpp"

namespace mutrace {
namespace {

/// PIDFD_GET_INFO with PIDFD_INFO_EXIT (Linux 6.15), which answers once the process is reaped.
std::optional<int> exit_status_from(int pidfd, bool& is_supported) {
  struct Info {
    std::uint64_t mask;
    std::uint64_t cgroup;
    std::array<std::uint32_t, 11> ids;
    std::int32_t exit_code;
  };
  constexpr std::uint64_t kExit = 1 << 3;
  Info info{.mask = kExit};
  is_supported = ioctl(pidfd, _IOWR(0xff, 11, Info), &info) == 0 || errno == ESRCH;
  return is_supported && (info.mask & kExit) != 0 ? std::optional(info.exit_code) : std::nullopt;
}

}  // namespace

Ending ending_for(int status) {
  return WIFSIGNALED(status) ? Ending{Ending::Kind::killed, WTERMSIG(status)}
                             : Ending{Ending::Kind::exited, WEXITSTATUS(status)};
}

std::vector<pid_t> numbers_in(const std::string& directory) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    const long number = std::strtol(entry->path().filename().c_str(), nullptr, 10);
    if (number > 0) numbers.push_back(static_cast<pid_t>(number));
  }
  return numbers;
}

std::string read_process_file(pid_t pid, std::string_view name) {
  const std::ifstream file(fmt::format("/proc/{}/{}", pid, name));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string status_field(const std::string& status, std::string_view name) {
  const std::size_t key = status.find(fmt::format("\n{}:\t", name));
  if (key == std::string::npos) return "";
  const std::size_t start = key + name.size() + 3;
  return status.substr(start, status.find('\n', start) - start);
}

std::uint64_t capabilities_in(const std::string& status, std::string_view name) {
  return std::strtoull(status_field(status, name).c_str(), nullptr, 16);
}

std::vector<pid_t> ids_in(const std::string& status) {
  std::istringstream ids(status_field(status, "NSpid"));
  return {std::istream_iterator<pid_t>(ids), {}};
}

std::string name_in(const std::string& comm) { return comm.substr(0, comm.rfind('\n')); }

std::string name_of_thread(pid_t pid, pid_t tid) {
  return name_in(read_process_file(pid, fmt::format("task/{}/comm", tid)));
}

pid_t process_of_thread(pid_t tid) {
  const std::string process = status_field(read_process_file(tid, "status"), "Tgid");
  return static_cast<pid_t>(std::strtol(process.c_str(), nullptr, 10));
}

pid_t own_id_of(pid_t pid, pid_t tid) {
  const std::vector<pid_t> ids = ids_in(read_process_file(pid, fmt::format("task/{}/status", tid)));
  return ids.empty() ? 0 : ids.back();
}

pid_t own_thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

pid_t living_thread_of(pid_t pid) {
  const auto is_alive = [pid](pid_t thread) {
    return !status_field(read_process_file(pid, fmt::format("task/{}/status", thread)), "VmSize")
                .empty();
  };
  if (is_alive(pid)) return pid;
  const std::vector<pid_t> threads = numbers_in(fmt::format("/proc/{}/task", pid));
  const auto found = std::ranges::find_if(threads, is_alive);
  return found != threads.end() ? *found : 0;
}

bool has_own_proc() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self", error) == std::to_string(getpid());
}

bool image_has_ended(int memory) {
  // While it lasts, to read its first page is an error.
  char byte = 0;
  return pread(memory, &byte, 1, 0) == 0;
}

std::optional<std::chrono::nanoseconds> idle_time_in(std::istream& statistics,
                                                     const cpu_set_t& cpus) {
  std::optional<std::uint64_t> ticks;
  for (std::string line; std::getline(statistics, line) && line.starts_with("cpu");) {
    std::istringstream words(line.substr(3));
    std::size_t cpu = 0;
    // The fourth is idle, and the fifth is idle while a thread waits for a disk.
    std::array<std::uint64_t, 5> times{};
    words >> cpu;
    for (std::uint64_t& time : times) words >> time;
    if (words && line[3] != ' ' && CPU_ISSET(cpu, &cpus))
      ticks = ticks.value_or(0) + times[3] + times[4];
  }
  if (!ticks) return std::nullopt;
  return std::chrono::nanoseconds(*ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK)));
}

bool has_seccomp_filter() {
  return read_process_file(getpid(), "status").find("\nSeccomp:\t2") != std::string::npos;
}

void close_all_but(std::initializer_list<int> kept) {
  std::vector<int> descriptors = numbers_in("/proc/self/fd");
  descriptors.push_back(STDIN_FILENO);
  for (const int descriptor : descriptors) {
    if (std::ranges::count(kept, descriptor) == 0) close(descriptor);
  }
}

StatFields::StatFields(const std::string& text) {
  // The second is a name that may hold anything.
  std::istringstream rest(text.substr(text.rfind(')') + 1));
  fields_.assign(std::istream_iterator<std::string>(rest), {});
}

std::int64_t StatFields::operator[](std::size_t number) const {
  return number <= last() ? std::strtoll(fields_[number - 3].c_str(), nullptr, 10) : 0;
}

bool StatFields::is_exiting() const {
  constexpr std::int64_t kExiting = 0x4;  // PF_EXITING
  return ((*this)[9] & kExiting) != 0;
}

bool StatFields::is_being_killed() const {
  constexpr std::int64_t kSignalled = 0x400;  // PF_SIGNALED
  const std::int64_t pending_signals = (*this)[31];
  return ((*this)[9] & kSignalled) != 0 || (pending_signals >> (SIGKILL - 1) & 1) != 0;
}

std::optional<ProcessStatus> status_of(pid_t pid) {
  const StatFields fields(read_process_file(pid, "stat"));
  if (fields.last() < 52) return std::nullopt;
  const std::int64_t booted = read_nanoseconds(CLOCK_REALTIME) - read_nanoseconds(CLOCK_BOOTTIME);
  return ProcessStatus{static_cast<pid_t>(fields[4]), fields.is_exiting(),
                       static_cast<int>(fields[52]),
                       booted + fields[22] * (1'000'000'000 / sysconf(_SC_CLK_TCK))};
}

MapOwner map_owner(pid_t pid, std::int64_t image_started_realtime_ns) {
  const std::string status = read_process_file(pid, "status");
  const std::vector<pid_t> ids = ids_in(status);
  const std::optional<ProcessStatus> process = status_of(pid);
  // The last of its four ids is the one that its files get.
  const std::string users = status_field(status, "Uid");
  const std::size_t last = users.find_last_of(" \t");
  if (!process || last == std::string::npos) return {};
  return {ids.empty() ? pid : ids.back(),
          static_cast<uid_t>(std::strtoul(&users[last], nullptr, 10)),
          std::max(process->started_realtime_ns, image_started_realtime_ns)};
}

bool is_our_helper(pid_t pid) {
  return layout::is_our_process(name_of_thread(pid, pid), [&] { return getsid(pid) == pid; });
}

std::vector<pid_t> descendants_of(pid_t pid) {
  std::multimap<pid_t, pid_t> children;
  for (const pid_t each : numbers_in("/proc")) {
    // A main thread that has ended may have left others running.
    if (const auto status = status_of(each);
        status && (!status->is_exiting || living_thread_of(each) != 0))
      children.emplace(status->parent, each);
  }
  std::vector<pid_t> found{pid};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) {
      if (child.mapped() != getpid() && !is_our_helper(child.mapped()))
        found.push_back(child.mapped());
    }
  }
  found.erase(found.begin());
  return found;
}

static Ending learn_ending(pid_t pid, int pidfd) {
  constexpr int kAttempts = 50;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    bool may_yet_answer = false;
    if (const auto status = exit_status_from(pidfd, may_yet_answer)) return ending_for(*status);
    const auto status = status_of(pid);
    if (status && !status->is_exiting) return {Ending::Kind::exec, 0};
    // Zero is also what the kernel shows to one who may not know.
    if (status && status->exit_status != 0) return ending_for(status->exit_status);
    if (!may_yet_answer) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {};
}

std::pair<Ending, Ticks> end_of(const layout::Process& process, const layout::Handshake& handshake,
                                Ticks now, int pidfd) {
  const bool has_time = handshake.ended >= process.started.ticks && handshake.ended <= now;
  if (!has_time || handshake.ending == layout::Ending::unknown) {
    return {learn_ending(process.pid, pidfd), has_time ? handshake.ended : now};
  }
  return {handshake.ending == layout::Ending::exec
              ? Ending{Ending::Kind::exec, 0}
              : Ending{Ending::Kind::exited, handshake.exit_status},
          handshake.ended};
}

std::optional<bool> still_has_descriptor(pid_t pid, int descriptor, int copy) {
  struct stat ours {};
  if (fstat(copy, &ours) != 0) return std::nullopt;
  // A main thread that has called pthread_exit shows no descriptors, so any thread will do.
  const std::vector<pid_t> threads = numbers_in(fmt::format("/proc/{}/task", pid));
  for (const pid_t thread : threads) {
    struct stat theirs {};
    if (stat(fmt::format("/proc/{}/task/{}/fd/{}", pid, thread, descriptor).c_str(), &theirs) ==
        0) {
      return theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
    }
    if (errno != ENOENT) return std::nullopt;
  }
  return threads.empty() ? std::nullopt : std::optional(false);
}

void refresh_thread_names(Run& run) {
  // The recorder knows threads by their ids in the process's own namespace.
  std::map<pid_t, pid_t> our_ids;
  if (!run.is_attached && own_id_of(run.pid, run.pid) != run.pid) {
    for (const pid_t tid : numbers_in(fmt::format("/proc/{}/task", run.pid)))
      our_ids[own_id_of(run.pid, tid)] = tid;
  }
  const auto refresh = [&](std::int32_t tid, std::string& name) {
    if (our_ids.size() > our_ids.count(0)) tid = our_ids[tid];
    if (std::string current = name_of_thread(run.pid, tid); !current.empty())
      name = std::move(current);
  };
  for (Thread& thread : run.threads) refresh(thread.tid, thread.name);
  for (Track& track : run.tracks) refresh(track.tid, track.name);
  for (Pending& wait : run.open_waits) refresh(wait.tid, wait.thread_name);
  constexpr std::size_t kMostHolds = 1000;
  for (std::size_t i = 0; i < std::min(run.open_holds.size(), kMostHolds); ++i) {
    refresh(run.open_holds[i].tid, run.open_holds[i].thread_name);
  }
}

}  // namespace mutrace
