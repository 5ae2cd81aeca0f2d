#pragma once

#include <sys/types.h>

#include <string>

namespace mutrace {

/// The reporter of a running process. Throws std::runtime_error, which says why there is none, or
/// none that we may look at.
pid_t find_reporter(pid_t pid);

std::string arena_path_of(pid_t reporter);

}  // namespace mutrace
