#pragma once

#include "preload/common/settings/values.hpp"
#include "report/sampler/holder_sampler.hpp"
#include "report/sampler/own_doing.hpp"
#include "report/sampler/stuck_threads.hpp"
#include "report/sampler/time_sheet.hpp"

namespace mutrace {

/// The sampler's looks at the threads. Two looks at a thread share the time between them: each
/// takes half for what it saw. If the thread has not run in between, all of that time is one wait.
class Rounds {
 public:
  Rounds(Kernel& kernel, std::span<std::byte> arena, const layout::Process& process,
         const settings::Values& settings, ModuleFiles& files);

  /// A first look at every thread of a process that has been running without us, in no time on the
  /// clock of the figures. Among thousands, turns would find the few that matter too late.
  void take_census();

  /// Returns whether the program is idle.
  bool look_around();

  /// Returns how many threads wait for locks.
  double look_at_holders(Pace::Length passed, Pace::Length planned);

  [[nodiscard]] std::uint32_t cpus() const { return process_.cpus; }
  [[nodiscard]] bool has_open_waits() const { return log_.has_open_waits(); }

  /// Brings the open waits up to the end of the run.
  void finish();

 private:
  using Event = layout::Ring::Event;

  [[nodiscard]] Ticks time() const { return instant().recorded; }
  [[nodiscard]] TimeSheet::Instant instant() const;
  /// Moves `now_` on, and returns what it was.
  Ticks advance(bool is_last = false);
  [[nodiscard]] bool is_being_killed() const {
    return Task(kernel_, kernel_.pid).is_being_killed();
  }
  void notice_quiet();
  void end_round();
  void look_at_all(const std::vector<WatchedThread*>& threads);
  /// `glance` is its stance from earlier in this round.
  void look_at(WatchedThread& thread, std::optional<Stance> glance = std::nullopt);
  void give_life(WatchedThread& thread);
  void begin_wait(WatchedThread& thread, SeenWait& seen, Ticks since);
  void go_on(WatchedThread& thread, Ticks before, bool is_unchanged);
  void end_wait(WatchedThread& thread);
  void note_holder(SeenWait& seen);
  void extend(SeenWait& seen, Ticks from, Ticks until);

  Kernel& kernel_;
  layout::Header& header_;
  const layout::Process& process_;
  Ticks now_;
  Roster roster_;
  SampleLog log_;
  StackReader stacks_;
  FutexWaits waits_;
  OwnDoing own_doing_;
  StuckThreads stuck_{header_, roster_, stacks_, waits_, log_};
  TimeSheet sheet_{kernel_, header_, process_};
  HolderSampler holders_;
  HolderSampler::Queues queues_;
  /// What lies between two rounds beyond this counts as missed.
  Ticks longest_gap_;
  Ticks dozed_until_{};
  Kernel::Length cpu_used_{};
  Chore cpu_reading_;
  /// The latest round before which the process had run.
  Ticks stirred_at_{};
  bool is_quiet_ = false;
  bool is_stopped_ = false;
  int refusal_ = 0;

  // Of the present round.
  bool has_runner_ = false;
  bool has_young_wait_ = false;
  bool has_read_ = false;
  std::map<std::uint64_t, Event> holds_;
};

}  // namespace mutrace
