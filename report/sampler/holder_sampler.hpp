#pragma once

#include "report/sampler/futex_waits.hpp"
#include "report/sampler/holder_probe.hpp"
#include "report/sampler/owner_check.hpp"
#include "report/sampler/waker_samples.hpp"

namespace mutrace {

/// Finds out what the threads that others wait for are doing. A look stands for the time until the
/// next, once for each waiter.
class HolderSampler {
 public:
  HolderSampler(std::span<std::byte> arena, const layout::Process& process, bool may_use_perf,
                Roster& roster, StackReader& stacks, FutexWaits& waits, SampleLog& log);

  struct Moment {
    Ticks now;
    /// By how much this look comes later than was planned, and what part that is of the time since
    /// the last.
    std::chrono::nanoseconds late;
    double late_share;
    /// No thread has run for a good while, so all is as it was.
    bool is_still;
    bool is_stopped;
  };
  /// The waits for locks that only the sampler knows of, by lock and thread.
  using Queues = std::map<std::uint64_t, std::map<pid_t, const SeenWait*>>;
  /// Returns how many threads wait for locks.
  double look(const Moment& moment, const Queues& seen);

  [[nodiscard]] bool lacks_perf() const { return probe_.lacks_perf(); }

  void finish(Ticks now);

 private:
  using GroupRef = layout::Ref<layout::Group>;
  using Inside = layout::measure::Inside;

  struct Sample {
    pid_t tid = 0;
    Doing doing;
    /// With no group, it is of a waker, and `waiters` is how many such threads it stands for.
    GroupRef group{};
    const layout::Thread* waker = nullptr;
    double waiters = 0;
    layout::Ref<layout::Stack> acquired_at{};
    Ticks at{};
    WakerSamples::Word word{};
  };
  /// One whose thread has yet to get a CPU. The kernel says only then how long that took.
  struct Undecided {
    Sample sample;
    Ticks length;
    std::chrono::nanoseconds throttled_before;
    std::chrono::nanoseconds own_cpu_before;
    /// It was asleep, and a quota has stopped us since: for so long.
    std::chrono::nanoseconds frozen{};
  };

  void sample_holders(std::uint64_t address, const Obstacles::Lock& lock, double weight);
  bool sample_unrecorded_holder(std::uint64_t address, const Obstacles::Lock& lock, double weight);
  void sample_handover(const Obstacles::Lock& lock, double weight);
  void sample_glibc_holders(const Queues& seen);
  void sample_wakers(const Obstacles& obstacles);
  std::pair<Sample, HolderProbe::Glimpse> glimpse_waker(layout::Thread& thread, double weight,
                                                        bool wants_place);
  /// Calls `function(item, weight)` for all items, or for about `most` that stand for the others.
  void for_some_of(const auto& items, std::size_t most, auto function);

  void settle(const std::vector<Sample>& samples, Ticks since, const Moment& moment,
              bool was_frozen);
  void decide(bool is_last);
  void count(const Sample& sample, Inside what, Ticks length);
  void doubt(GroupRef group);

  std::span<std::byte> arena_;
  Kernel& kernel_;
  Roster& roster_;
  StackReader& stacks_;
  FutexWaits& waits_;
  SampleLog& log_;
  HolderProbe probe_;
  OwnerCheck owners_;
  Chore owners_chore_;
  Kernel::Instant owners_due_;
  WakerSamples wakers_;
  std::minstd_rand random_;

  Ticks now_{};
  std::vector<Sample> samples_;
  double waiters_ = 0;
  std::optional<Ticks> oldest_sleep_;
  std::vector<Undecided> undecided_;
  std::map<GroupRef, std::uint32_t> doubts_;

  Kernel::Instant cgroups_due_;
  /// At the latest look that found a waiter.
  std::chrono::nanoseconds throttled_{};
  /// Our CPU time when the latest look began.
  std::chrono::nanoseconds own_cpu_{};
};

}  // namespace mutrace
