#pragma once

#include <unordered_map>

#include "report/probes/other_calls.hpp"
#include "report/sampler/roster.hpp"
#include "report/sampler/stack_reader.hpp"

namespace mutrace {

/// Finds out what a blocked thread waits for, and who holds that.
class FutexWaits {
 public:
  FutexWaits(const layout::Process& process, std::size_t most_frames, Roster& roster,
             StackReader& stacks, SampleLog& log);

  /// Empty if the recorder sees the wait, or the thread only rests. The times are left open.
  std::optional<SeenWait> identify(WatchedThread& thread, const Stance& stance);

  /// A guess that takes no system call.
  [[nodiscard]] bool seems_to_be_for_lock(const Stance& stance) const;

  /// As identify(), for a thread that the kernel calls running. It may have been woken from a wait,
  /// and have had no CPU since.
  std::optional<SeenWait> identify_woken(WatchedThread& thread);

  /// Null if the lock names none.
  WatchedThread* holder_of(const SleptOn& lock) {
    return roster_.find_by_own_id(glibc_.owner_of(lock));
  }
  std::uint32_t readers_of(const SleptOn& rwlock) { return glibc_.readers_of(rwlock); }
  /// Whether its stack is inside a read lock, as far as the code tells. Empty if it is running.
  std::optional<bool> seems_to_read(WatchedThread& thread);
  bool is_free(const SleptOn& lock) { return glibc_.is_free(lock); }

  /// With no `tid` if the lock names no holder. `start` is zero if it is not known.
  layout::Ring::Event hold_behind(const SeenWait& seen);

 private:
  using Event = layout::Ring::Event;
  using Futex = layout::Futex;

  std::optional<SleptOn> with_sure_stack(const FutexCall& call,
                                         const std::vector<WalkedFrame>& walked);
  std::optional<SeenWait> placed(SeenWait seen, pid_t tid, const Footprints::Place& place);
  std::optional<SeenWait> identify_other(WatchedThread& thread, const Stance& stance);
  layout::Ring::Event holding_process(const SeenWait& seen, pid_t pid);
  layout::Ring::Event abandoned_hold(const SeenWait& seen);

  bool is_attached_;
  std::size_t most_frames_;
  Roster& roster_;
  SampleLog& log_;
  StackReader& stacks_;
  GlibcLocks glibc_;
  OtherCalls other_calls_;
  CommonFootprints footprints_;
  /// The futexes on which a thread has stayed long enough for us to be sure of its stack.
  std::unordered_map<std::uint64_t, SleptOn> known_;
};

}  // namespace mutrace
