#pragma once

#include <functional>
#include <unordered_map>

#include "report/sampler/perf_probe.hpp"
#include "report/sampler/roster.hpp"
#include "report/sampler/stack_reader.hpp"

namespace mutrace {

/// What a thread was doing when we looked.
struct Doing {
  /// Of one that is `kUnplaced`, the stack is left to the caller.
  layout::measure::Inside what{};
  /// For a runnable thread whose timer does not say where it runs. Empty if we could not either.
  std::optional<layout::Ref<layout::Stack>> place;
  /// Runnable, but on no CPU. That may be only because we have taken it.
  bool is_off_cpu = false;
  Schedule schedule;
};

class HolderProbe {
 public:
  HolderProbe(const layout::Process& process, Roster& roster, StackReader& stacks, SampleLog& log);

  struct Subject {
    pid_t tid;
    const layout::Thread* record;
    bool wants_place;
    /// Whether it is in the hold that it was found in.
    std::function<bool()> still_holds;
  };
  Doing look_at(const Subject& subject);

  [[nodiscard]] bool lacks_perf() const { return perf_.is_refused(); }
  /// While that is so, every thread is where the signal found it.
  bool is_process_stopped = false;

  /// With its files open, if the roster keeps them so.
  Task& task(pid_t tid);

 private:
  struct Block {
    Stance stance;
    std::uint64_t runs = 0;
    layout::Ref<layout::Stack> stack{};
  };

  Doing look_at_runnable(const Subject& subject, Task& task, const Stance& stance);
  layout::Ref<layout::Stack> stack_of_blocked(Task& task, const Stance& stance, std::uint64_t runs);

  pid_t pid_;
  Roster& roster_;
  StackReader& stacks_;
  SampleLog& log_;
  PerfProbe perf_;
  std::optional<Task> unlisted_;
  /// Each thread's latest.
  std::unordered_map<pid_t, Block> blocks_;
};

}  // namespace mutrace
