#pragma once

#include <sys/types.h>

#include <optional>
#include <stdexcept>

#include "report/capture/recordings.hpp"

namespace mutrace {

struct NoRecording : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// That of a running process. Throws NoRecording, which says why there is none, or none that we may
/// look at.
RecordingPlace find_recording(pid_t pid);
std::optional<RecordingPlace> recording_among(const std::vector<RecordingPlace>& places, pid_t pid);

inline pid_t find_reporter(pid_t pid) { return find_recording(pid).reporter; }

}  // namespace mutrace
