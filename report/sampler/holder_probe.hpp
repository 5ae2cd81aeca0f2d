#pragma once

#include <functional>
#include <unordered_map>

#include "report/probes/perf_probe.hpp"
#include "report/sampler/latest_calls.hpp"
#include "report/sampler/roster.hpp"
#include "report/sampler/stack_reader.hpp"

namespace mutrace {

/// What a thread was doing when we looked.
struct Doing {
  /// Of one that is `kUnplaced`, the stack is left to the caller.
  layout::measure::Inside what{};
  /// Runnable, but on no CPU.
  bool is_off_cpu = false;
  /// We are known to have taken its CPU. So it was running, however long it now has to wait.
  bool is_displaced = false;
  Schedule schedule;
};

class HolderProbe {
 public:
  HolderProbe(std::span<const std::byte> arena, const layout::Process& process, bool may_use_perf,
              Roster& roster, StackReader& stacks, SampleLog& log);

  struct Subject {
    pid_t tid;
    const layout::Thread* record;
    /// Without one, nothing is done to find out where it runs.
    std::optional<LatestCalls::Anchor> anchor;
    /// Whether it is in the hold that it was found in.
    std::function<bool()> still_holds;
    layout::Ref<layout::Stack> acquired_at{};
  };
  /// What can be had of a thread within microseconds. Any delay would lose the start of each hold,
  /// and so favour its later calls.
  struct Glimpse {
    Subject subject;
    LatestCalls calls;
    /// If the hold ended meanwhile, the sample still counts, but has no place.
    bool has_copy = false;
    /// Of a thread in a recorded wait, that is all.
    std::optional<layout::measure::Inside> settled{};
  };
  Glimpse glimpse(Subject subject);
  Doing look_at(Glimpse seen);
  Doing look_at(Subject subject) { return look_at(glimpse(std::move(subject))); }
  /// For just before the holders are looked for.
  void begin_look();

  /// For a thread of which we have no lock call.
  LatestCalls::Anchor rough_anchor(pid_t tid, const layout::Thread* record);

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

  Doing look_at_runnable(Glimpse& seen, Task& task, const Stance& stance);
  layout::measure::Inside running_after_latest_call(Glimpse& seen);
  layout::Ref<layout::Stack> stack_by_perf(const Glimpse& seen);
  layout::Ref<layout::Stack> stack_of_blocked(Task& task, const Stance& stance, std::uint64_t runs);

  std::span<const std::byte> arena_;
  Roster& roster_;
  StackReader& stacks_;
  SampleLog& log_;
  PerfProbe perf_;
  LatestCalls::Anchor latest_anchor_;
  Kernel::Instant began_;
  std::optional<Task> unlisted_;
  /// Each thread's latest.
  std::unordered_map<pid_t, Block> blocks_;
};

}  // namespace mutrace
