#pragma once

// What /proc says of a process. Everything here copes with its absence.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "preload/common/layout.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

struct ProcessStatus {
  pid_t parent;
  bool is_exiting;
  /// As wait() gives it.
  int exit_status;
  /// To within a clock tick, and never late.
  std::int64_t started_realtime_ns;
};

std::vector<pid_t> numbers_in(const std::string& directory);
std::string read_process_file(pid_t pid, std::string_view name);

/// Of our own process.
bool has_seccomp_filter();

std::optional<ProcessStatus> status_of(pid_t pid);

/// How and when a process ended that is not our child. `pidfd` may be anything if there is none.
std::pair<Ending, Ticks> end_of(const layout::Process& process, const layout::Handshake& handshake,
                                Ticks now, int pidfd);

/// Whether the process's `descriptor` is still the file that our `copy` is, if we may know.
std::optional<bool> still_has_descriptor(pid_t pid, int descriptor, int copy);

/// Takes the names of threads that are still alive from the kernel.
void refresh_thread_names(Profile& profile);

}  // namespace mutrace
