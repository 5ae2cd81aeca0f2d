#include "report/probes/real_kernel.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <thread>

#include "report/capture/process_files.hpp"
#include "report/probes/filtered_calls.hpp"

namespace mutrace {

RealKernel::RealKernel(pid_t its_pid, ClockSource clock) : Kernel(its_pid), clock_(clock) {
  if (clockid_t id{}; clock_getcpuclockid(pid, &id) == 0) cpu_clock_ = id;
  memory();
}

void RealKernel::sleep_for(Length length) { std::this_thread::sleep_for(length); }

void RealKernel::find_quotas() { throttling_ = Throttling(read_process_file(pid, "cgroup")); }

int RealKernel::count_threads(std::size_t& count) {
  if (!tasks_) {
    if (!has_own_proc()) return ENOENT;
    tasks_ = Descriptor(
        open(fmt::format("/proc/{}/task", pid).c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    if (!tasks_) return errno;
  }
  // A directory has two links, and one for each directory in it.
  struct stat status {};
  if (fstat(tasks_.get(), &status) != 0) return errno;
  count = less<std::size_t>(status.st_nlink, 2);
  return 0;
}

std::vector<pid_t> RealKernel::list_threads(std::size_t skipped, std::size_t most) {
  // After `.` and `..`.
  lseek(tasks_.get(), static_cast<off_t>(2 + skipped), SEEK_SET);
  std::vector<pid_t> tids;
  alignas(dirent64) std::array<char, 4096> entries;
  for (ssize_t size = 1; size > 0 && tids.size() < most;) {
    size = getdents64(tasks_.get(), entries.data(), entries.size());
    for (ssize_t at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
      if (const long tid = std::strtol(entry.d_name, nullptr, 10); tid > 0)
        tids.push_back(static_cast<pid_t>(tid));
      at += entry.d_reclen;
    }
  }
  return tids;
}

std::optional<std::string_view> RealKernel::read(pid_t tid, const char* name, Descriptor& file,
                                                 std::span<char> buffer) {
  if (!file) {
    const std::string directory =
        tid == kOwnThread ? "/proc/thread-self" : fmt::format("/proc/{}/task/{}", pid, tid);
    file = Descriptor(open(fmt::format("{}/{}", directory, name).c_str(), O_RDONLY | O_CLOEXEC));
    // The file itself is missing under some sandboxes' kernels.
    if (!file && errno == ENOENT) errno = access(directory.c_str(), F_OK) == 0 ? ENOENT : ESRCH;
  }
  const ssize_t size = file ? pread(file.get(), buffer.data(), buffer.size(), 0) : -1;
  return size >= 0 ? std::optional(std::string_view(buffer.data(), size)) : std::nullopt;
}

std::string RealKernel::read_whole(pid_t tid, const char* name) {
  return read_process_file(pid, fmt::format("task/{}/{}", tid, name));
}

std::uint64_t RealKernel::robust_list(pid_t tid) {
  if (!may_ask_for_lists_) may_ask_for_lists_ = survives_call(SYS_get_robust_list);
  std::uint64_t list = 0;
  std::size_t size = 0;
  return *may_ask_for_lists_ && syscall(SYS_get_robust_list, tid, &list, &size) == 0 ? list : 0;
}

pid_t RealKernel::living_thread() { return living_thread_of(pid); }

int RealKernel::memory() {
  // The file stays with this image of this process, whoever gets its id next.
  if (!memory_)
    memory_ = Descriptor(
        open(fmt::format("/proc/{}/mem", living_thread()).c_str(), O_RDONLY | O_CLOEXEC));
  return memory_.get();
}

bool RealKernel::read_memory(std::uint64_t address, std::span<std::byte> bytes) {
  return pread(memory(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

bool RealKernel::has_ended() { return image_has_ended(memory()); }

}  // namespace mutrace
