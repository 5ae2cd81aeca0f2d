#pragma once

#include <unordered_map>

#include "report/sampler/roster.hpp"
#include "report/sampler/stack_reader.hpp"

namespace mutrace {

/// Finds out what a blocked thread waits for, and who holds that. All that it knows of glibc's
/// insides is here.
class FutexWaits {
 public:
  FutexWaits(const layout::Process& process, std::size_t most_frames, Roster& roster,
             StackReader& stacks, SampleLog& log);

  /// Empty unless it is a futex wait that the recorder does not see. The times are left open.
  std::optional<SeenWait> identify(WatchedThread& thread, const Stance& stance);

  /// Null if the lock names none.
  WatchedThread* holder_behind(const SeenWait& seen);

  /// With no `tid` if the lock names no holder. `start` is zero if it is not known.
  layout::Ring::Event hold_behind(const SeenWait& seen);

 private:
  using Futex = layout::Sampling::Futex;

  Futex class_of_lock(std::uint64_t address);
  WatchedThread* owner_of_stream(std::uint64_t address);
  WatchedThread* owner_of_mutex(std::uint64_t address);

  layout::Process process_;
  std::size_t most_frames_;
  Roster& roster_;
  SampleLog& log_;
  StackReader& stacks_;
  AddressSpace& space_;
  /// The futexes on which a thread has stayed long enough for us to be sure of its stack.
  std::unordered_map<std::uint64_t, Futex> known_;
};

}  // namespace mutrace
