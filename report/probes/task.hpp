#pragma once

// A thread as /proc shows it. Reading these files does not disturb the thread.

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "report/probes/kernel.hpp"

namespace mutrace {

struct Stance {
  /// A main thread that has ended stays as a zombie while others run.
  enum class Kind { running, blocked, zombie, gone, refused };
  Kind kind{};
  /// The system call, or -1 in a page fault. For a refusal, errno.
  long number = 0;
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t stack_pointer = 0;
  std::uint64_t instruction = 0;

  /// Of a `syscall` file. Whatever is not understood counts as running.
  static Stance parse(std::string_view text);

  friend bool operator==(const Stance&, const Stance&) = default;
};

/// The kernel adds to these when the thread gets a CPU. They are zero where it does not count them.
struct Schedule {
  std::uint64_t runs = 0;
  /// Runnable, but on no CPU.
  std::chrono::nanoseconds delay{};
};

/// What anyone may know of a thread.
struct Readiness {
  /// As ps shows it.
  char state = 0;
  /// How often it has left a CPU.
  std::uint64_t switches = 0;
  /// Those of them in which it went to sleep.
  std::uint64_t sleeps = 0;

  /// A thread on a CPU has got one more often than it has left one.
  [[nodiscard]] bool lacks_cpu_after(std::uint64_t runs) const {
    return state == 'R' && runs != 0 && runs == switches;
  }

  /// Of a `status` file.
  static Readiness parse(std::string_view text);
};

/// Of a `sched` file: when the thread last ran, on a clock of its CPU's. Zero if it does not tell.
std::chrono::nanoseconds parse_last_run(std::string_view text);

class Task {
 public:
  Task(Kernel& kernel, pid_t tid) : kernel_(&kernel), tid_(tid) {}

  [[nodiscard]] pid_t tid() const { return tid_; }

  Stance stance();

  Schedule schedule();
  std::uint64_t runs() { return schedule().runs; }
  Readiness readiness();
  /// Of one that has no CPU: whether it left ours when we came, which was at `came`.
  bool made_way_for_us(Kernel::Instant came);

  [[nodiscard]] std::string name() const;

  /// See Kernel::robust_list().
  std::uint64_t stack_top() {
    if (stack_top_ == 0) stack_top_ = kernel_->robust_list(tid_);
    return stack_top_;
  }

  /// The id that its own process knows it by. Empty if that is in our pid namespace.
  [[nodiscard]] std::optional<pid_t> own_id() const;

  /// Empty if we cannot see it.
  [[nodiscard]] std::optional<bool> is_exiting() const;

  /// Or is gone. A signal that kills a process wakes all of its threads, but ends no wait.
  [[nodiscard]] bool is_being_killed() const;

  /// An open file halves the cost of a look, but there are not enough for every thread.
  bool keeps_files = false;

 private:
  std::chrono::nanoseconds last_run();
  /// Empty on failure, with errno set.
  std::optional<std::string_view> read(Descriptor& file, const char* name,
                                       std::span<char> buffer) const;

  Kernel* kernel_;
  pid_t tid_;
  std::uint64_t stack_top_ = 0;
  Descriptor syscall_;
  Descriptor schedstat_;
  Descriptor status_;
  /// Open only where `syscall_` cannot be.
  Descriptor statm_;
};

}  // namespace mutrace
