#pragma once

#include "report/sampler/futex_waits.hpp"
#include "report/sampler/obstacles.hpp"

namespace mutrace {

/// Compares the recorder's holds with what the locks themselves say. The two differ where code
/// reaches glibc past the library, or where a lock's memory is mapped anew.
class OwnerCheck {
 public:
  OwnerCheck(std::span<std::byte> arena, const layout::Process& process, Roster& roster,
             AddressSpace& space, FutexWaits& waits);

  /// Marks the holds that have ended unseen.
  void void_ended_holds();

  /// For a lock that has waiters and no recorded hold: the thread that it names all the same.
  WatchedThread* unrecorded_holder(std::uint64_t address, layout::LockType type);

  /// Counts a look at such a lock. One that seems held may only be about to be recorded, or have
  /// just been; so it takes several such looks to mark the group.
  void count_look(layout::Ref<layout::Group> group, bool seems_held);

 private:
  bool has_ended(const layout::Hold& hold, pid_t tid);

  struct Looks {
    std::uint64_t all = 0;
    std::uint64_t held = 0;
  };

  std::span<std::byte> arena_;
  const layout::Process& process_;
  Roster& roster_;
  AddressSpace& space_;
  FutexWaits& waits_;
  std::map<layout::Ref<layout::Group>, Looks> looks_;
};

}  // namespace mutrace
