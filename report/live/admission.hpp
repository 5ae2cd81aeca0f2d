#pragma once

// Whether we may read a process, and if not, what would allow it.

#include <sys/types.h>

#include <string>

#include "report/base/descriptor.hpp"

namespace mutrace {

/// The name of the process that stays behind when `mutrace` starts a static program, or is the
/// first of a container.
inline constexpr const char* kStandInName = "mutrace-parent";

/// The process that the user means by `id`: that one, or the program for which it stands in. Throws
/// std::runtime_error if `id` is a thread's.
pid_t process_meant_by(pid_t id);

/// Such as `process 12 (server)`.
std::string process_text(pid_t pid);

/// Throws std::runtime_error, which names the cause and the least that would remove it.
Descriptor open_memory_of(pid_t pid);

/// What the kernel goes by.
struct Rights {
  /// The process's user, if its ids are not all ours.
  std::string other_user;
  /// Its ids differ among themselves, as after a change of user that kept the old one in reserve.
  bool has_mixed_ids = false;
  bool is_dumpable = true;
  bool has_more_capabilities = false;
  int yama_scope = 0;
  bool we_are_root = false;
  bool we_may_trace = false;
};

/// A sentence that goes on from the process's name.
std::string explain_refusal(const Rights& rights);

}  // namespace mutrace
