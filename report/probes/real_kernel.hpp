#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <thread>

#include "report/capture/cgroups.hpp"
#include "report/capture/process_files.hpp"
#include "report/probes/filtered_calls.hpp"
#include "report/probes/kernel.hpp"

namespace mutrace {

class RealKernel final : public Kernel {
 public:
  explicit RealKernel(pid_t its_pid, ClockSource clock = ClockSource::monotonic)
      : Kernel(its_pid), clock_(clock) {
    if (clockid_t id{}; clock_getcpuclockid(pid, &id) == 0) cpu_clock_ = id;
    memory();
  }

  Instant now() override { return std::chrono::steady_clock::now(); }
  ClockReading read_clocks() override { return ClockReading::take(clock_); }
  void sleep_for(Length length) override { std::this_thread::sleep_for(length); }
  Length own_cpu_time() override { return Length(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID)); }
  Length cpu_time() override { return Length(cpu_clock_ ? read_nanoseconds(*cpu_clock_) : 0); }
  Length throttled_time() override { return throttling_.so_far(); }
  void find_quotas() override { throttling_ = Throttling(read_process_file(pid, "cgroup")); }
  std::optional<Cpus> cpus() override {
    constexpr std::uint64_t kQuotaEvery = 64;
    if (cpu_readings_++ % kQuotaEvery == 0) quota_ = cpu_quota(read_process_file(pid, "cgroup"));
    cpu_set_t allowed{};
    if (sched_getaffinity(pid, sizeof allowed, &allowed) != 0) return std::nullopt;
    std::ifstream statistics("/proc/stat");
    const std::optional<Length> idle = idle_time_in(statistics, allowed);
    return idle ? std::optional(Cpus{*idle, quota_}) : std::nullopt;
  }

  int count_threads(std::size_t& count) override {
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

  std::vector<pid_t> list_threads(std::size_t skipped, std::size_t most) override {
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

  std::optional<std::string_view> read(pid_t tid, const char* name, Descriptor& file,
                                       std::span<char> buffer) override {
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

  std::string read_whole(pid_t tid, const char* name) override {
    return read_process_file(pid, fmt::format("task/{}/{}", tid, name));
  }

  std::uint64_t robust_list(pid_t tid) override {
    if (!may_ask_for_lists_) may_ask_for_lists_ = survives_call(SYS_get_robust_list);
    std::uint64_t list = 0;
    std::size_t size = 0;
    return *may_ask_for_lists_ && syscall(SYS_get_robust_list, tid, &list, &size) == 0 ? list : 0;
  }

  pid_t living_thread() override { return living_thread_of(pid); }
  bool read_memory(std::uint64_t address, std::span<std::byte> bytes) override {
    return pread(memory(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
           std::ssize(bytes);
  }

  bool has_ended() override { return image_has_ended(memory()); }

 private:
  int memory() {
    // The file stays with this image of this process, whoever gets its id next.
    if (!memory_)
      memory_ = Descriptor(
          open(fmt::format("/proc/{}/mem", living_thread()).c_str(), O_RDONLY | O_CLOEXEC));
    return memory_.get();
  }

  ClockSource clock_;
  std::optional<clockid_t> cpu_clock_;
  Throttling throttling_;
  std::uint64_t cpu_readings_ = 0;
  std::optional<double> quota_;
  std::optional<bool> may_ask_for_lists_;
  Descriptor tasks_;
  Descriptor memory_;
};

}  // namespace mutrace
