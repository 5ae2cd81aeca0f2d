#pragma once

#include <optional>
#include <string>

#include "report/capture/snapshot.hpp"

namespace mutrace {

/// The figures in a file that MUTRACE_RECORDING has named. Empty if `path` is any other kind of
/// file. Throws std::runtime_error for a recording that we cannot read.
std::optional<Snapshot> read_kept_recording(const std::string& path);

}  // namespace mutrace
