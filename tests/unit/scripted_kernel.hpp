#pragma once

// Threads that exist only in what the sampler is told, and a clock that moves only while it rests.
// Their memory and code are the test's own.

#include <unistd.h>

#include <deque>
#include <functional>
#include <map>

#include "report/probes/real_kernel.hpp"

namespace mutrace::test {

class ScriptedKernel final : public Kernel {
 public:
  using Code = void (*)();

  class Thread {
   public:
    Thread(ScriptedKernel& kernel, pid_t its_tid, std::string name);

    /// In the function of glibc's that is named, which `callers` have led to, the innermost first.
    void sleep(const char* function, long call, std::array<std::uint64_t, 2> arguments,
               std::initializer_list<Code> callers);
    /// It then has no CPU yet.
    void wake();
    /// Its stack is then no longer that of its latest sleep.
    void run();
    void lose_cpu();
    void end();

    const pid_t tid;
    /// Whether glibc keeps the first argument of a sleep on the stack.
    bool spills_argument = true;

   private:
    friend ScriptedKernel;
    enum class State { running, ready, asleep, gone };
    [[nodiscard]] std::string file(std::string_view name) const;
    void become(State state);

    ScriptedKernel& kernel_;
    std::string name_;
    State state_ = State::running;
    Length since_;
    Length delay_{};
    std::uint64_t runs_ = 1;
    std::uint64_t sleeps_ = 0;
    std::uint64_t preemptions_ = 0;
    std::string call_;
    std::array<std::uint64_t, 16> stack_{};
  };

  /// It begins with a main thread, asleep.
  ScriptedKernel();

  /// The thread is running.
  Thread& start(const std::string& name);
  /// Times are from the beginning of the script.
  void at(Length time, std::function<void()> event);
  void every(Length period, Length first, const std::function<void()>& event);
  [[nodiscard]] Length elapsed() const { return time_; }

  /// A quota stops all threads for so long, and the sampler with them.
  void freeze(Length length);

  /// What the sampler's own coming and going does to the threads.
  std::function<void()> on_waking = [] {};
  std::function<void()> on_resting = [] {};
  /// The errno for each `syscall` file, or zero.
  int refusal = 0;
  bool image_has_ended = false;

  Instant now() override { return Instant(kUptime + time_); }
  ClockReading read_clocks() override;
  void sleep_for(Length length) override;
  Length own_cpu_time() override { return own_cpu_; }
  Length cpu_time() override { return cpu_; }
  Length throttled_time() override { return throttled_; }
  void find_quotas() override {}
  std::optional<Cpus> cpus() override { return Cpus{less(2 * time_ + Length(1), cpu_), {}}; }
  int count_threads(std::size_t& count) override;
  std::vector<pid_t> list_threads(std::size_t skipped, std::size_t most) override;
  std::optional<std::string_view> read(pid_t tid, const char* name, Descriptor& file,
                                       std::span<char> buffer) override;
  std::string read_whole(pid_t tid, const char* name) override;
  std::uint64_t robust_list(pid_t tid) override;
  pid_t living_thread() override { return real_.pid; }
  bool read_memory(std::uint64_t address, std::span<std::byte> bytes) override;
  bool has_ended() override { return image_has_ended; }

 private:
  static constexpr Length kUptime = std::chrono::seconds(5);
  /// Of reading a file, in the sampler's CPU time.
  static constexpr Length kCost = std::chrono::microseconds(2);

  void advance_to(Length time);

  RealKernel real_{getpid()};
  std::deque<Thread> threads_;
  std::map<pid_t, Thread*> living_;
  std::multimap<Length, std::function<void()>> events_;
  Length time_{};
  Length frozen_until_{};
  Length throttled_{};
  Length own_cpu_{};
  Length cpu_{1};
  int runners_ = 0;
};

}  // namespace mutrace::test
