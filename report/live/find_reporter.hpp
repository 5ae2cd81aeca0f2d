#pragma once

#include <sys/types.h>

#include <stdexcept>
#include <string>

namespace mutrace {

struct NoRecording : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The reporter of a running process. Throws NoRecording, which says why there is none, or
/// none that we may look at.
pid_t find_reporter(pid_t pid);

std::string arena_path_of(pid_t reporter);

}  // namespace mutrace
