#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "preload/common/ticks.hpp"
#include "report/base/descriptor.hpp"

namespace mutrace {

/// All that the sampler is told of one process and of the time. A test puts a script here.
class Kernel {
 public:
  using Instant = std::chrono::steady_clock::time_point;
  using Length = std::chrono::nanoseconds;

  /// In place of an id, for the thread that asks.
  static constexpr pid_t kOwnThread = -2;

  explicit Kernel(pid_t its_pid) : pid(its_pid) {}
  virtual ~Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  virtual Instant now() = 0;
  /// The same on the process's clock too.
  virtual ClockReading read_clocks() = 0;
  virtual void sleep_for(Length length) = 0;
  virtual Length own_cpu_time() = 0;
  /// Of all of the process's threads. Zero if it is not known.
  virtual Length cpu_time() = 0;

  /// For how long the quotas that were found last have kept threads off CPUs.
  virtual Length throttled_time() = 0;
  virtual void find_quotas() = 0;
  struct Cpus {
    /// Since the machine started, summed over the CPUs that the process may use.
    Length idle;
    /// How many its cgroups allow it, if they have a quota.
    std::optional<double> quota;
  };
  /// Empty if it is not known.
  virtual std::optional<Cpus> cpus() = 0;

  /// Returns errno if the process cannot be seen at all.
  virtual int count_threads(std::size_t& count) = 0;
  /// Up to about `most`, in the order of their start.
  virtual std::vector<pid_t> list_threads(std::size_t skipped, std::size_t most) = 0;

  /// The start of one of a thread's files in /proc, which is left open in `file`. Empty on failure,
  /// with errno set: ESRCH if the thread is gone.
  virtual std::optional<std::string_view> read(pid_t tid, const char* name, Descriptor& file,
                                               std::span<char> buffer) = 0;
  /// Slower. Empty on failure.
  virtual std::string read_whole(pid_t tid, const char* name) = 0;

  /// The address of a thread's list of robust mutexes, or zero. glibc has that in its record of the
  /// thread, at the top of the stack.
  virtual std::uint64_t robust_list(pid_t tid) = 0;

  /// See living_thread_of().
  virtual pid_t living_thread() = 0;
  virtual bool read_memory(std::uint64_t address, std::span<std::byte> bytes) = 0;
  /// By an exit or an exec.
  virtual bool has_ended() = 0;

  const pid_t pid;
};

}  // namespace mutrace
