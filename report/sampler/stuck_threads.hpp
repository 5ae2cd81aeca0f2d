#pragma once

#include <map>
#include <set>

#include "report/sampler/futex_waits.hpp"

namespace mutrace {

/// What it takes to tell a hang, beside the waits for locks and their holders.
class StuckThreads {
 public:
  StuckThreads(layout::Header& header, Roster& roster, StackReader& stacks, FutexWaits& waits,
               SampleLog& log)
      : header_(header), roster_(roster), stacks_(stacks), waits_(waits), log_(log) {}

  /// After a look that has read where the thread is. It `had_run` at the one before.
  void note_look(WatchedThread& thread, const Stance& stance, bool had_run, Ticks now);

  /// At the end of a round. No thread has run since `stirred_at`.
  void survey(Ticks stirred_at, Ticks now);

 private:
  void follow_retries(WatchedThread& thread, Ticks now);
  void follow_join(WatchedThread& thread, const Stance& stance, Ticks now);
  bool waits_for_good(WatchedThread& thread);
  void find_likely_reader(WatchedThread& writer);
  bool is_behind(const WatchedThread& thread, const WatchedThread& other);

  layout::Header& header_;
  Roster& roster_;
  StackReader& stacks_;
  FutexWaits& waits_;
  SampleLog& log_;
  Ticks calm_since_{};
  /// The latest stir after which we have looked whether all threads wait for good.
  Ticks checked_after_{};
  Ticks readers_due_{};
  Chore reader_search_;
  /// When each thread was last seen to hold no read lock.
  std::map<pid_t, Ticks> cleared_at_;
};

}  // namespace mutrace
