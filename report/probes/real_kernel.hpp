#pragma once

#include "report/capture/cgroups.hpp"
#include "report/probes/kernel.hpp"

namespace mutrace {

class RealKernel final : public Kernel {
 public:
  explicit RealKernel(pid_t its_pid, ClockSource clock = ClockSource::monotonic);

  Instant now() override { return std::chrono::steady_clock::now(); }
  ClockReading read_clocks() override { return ClockReading::take(clock_); }
  void sleep_for(Length length) override;
  Length own_cpu_time() override { return Length(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID)); }
  Length cpu_time() override { return Length(cpu_clock_ ? read_nanoseconds(*cpu_clock_) : 0); }
  Length throttled_time() override { return throttling_.so_far(); }
  void find_quotas() override;
  int count_threads(std::size_t& count) override;
  std::vector<pid_t> list_threads(std::size_t skipped, std::size_t most) override;
  std::optional<std::string_view> read(pid_t tid, const char* name, Descriptor& file,
                                       std::span<char> buffer) override;
  std::string read_whole(pid_t tid, const char* name) override;
  std::uint64_t robust_list(pid_t tid) override;
  pid_t living_thread() override;
  bool read_memory(std::uint64_t address, std::span<std::byte> bytes) override;
  bool has_ended() override;

 private:
  int memory();

  ClockSource clock_;
  std::optional<clockid_t> cpu_clock_;
  Throttling throttling_;
  std::optional<bool> may_ask_for_lists_;
  Descriptor tasks_;
  Descriptor memory_;
};

}  // namespace mutrace
