#pragma once

// What the sampler knows of the system calls in which a thread blocks, but for futex waits.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "preload/common/layout.hpp"
#include "report/probes/address_space.hpp"
#include "report/probes/task.hpp"

namespace mutrace {

struct OtherCall {
  layout::Blocked how{};
  /// The call's, or the file's or the semaphore's.
  std::string name;
  /// Tells it from others of its sort: the inode, or the set's id above the semaphore's number.
  std::uint64_t object = 0;
};

/// Of the text of /proc/locks: the process whose lock on `inode` keeps others waiting. Zero if it
/// does not say, as for a lock that belongs to an open file.
pid_t file_holder_in(std::string_view locks, std::uint64_t inode);

class OtherCalls {
 public:
  /// With `sees_timers`, nothing else tells whether a brief sleep is between two tries.
  OtherCalls(Kernel& kernel, AddressSpace& space, bool sees_timers)
      : kernel_(kernel), space_(space), sees_timers_(sees_timers) {}

  /// Empty if the thread rests: it waits for input, for a child, or for some time to pass.
  std::optional<OtherCall> blocked_in(Task& task, const Stance& stance);

  /// The process that holds a file lock or has taken a semaphore, or zero.
  pid_t holder_of(layout::Blocked how, std::uint64_t object);

 private:
  std::optional<OtherCall> brief_timer(const std::string& call, const Stance& stance);
  OtherCall file_lock(const Task& task, std::uint64_t descriptor) const;
  OtherCall semaphore(const Stance& stance);

  Kernel& kernel_;
  AddressSpace& space_;
  bool sees_timers_;
  std::string file_locks_;
  Kernel::Instant file_locks_due_;
  std::optional<bool> shares_semaphores_;
};

}  // namespace mutrace
