#pragma once

#include <optional>
#include <string>

#include "preload/common/settings/values.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// The profile of a file that MUTRACE_RECORDING has named. Empty if `path` is any other kind of
/// file. Throws std::runtime_error for a recording that we cannot read.
std::optional<Profile> read_kept_recording(const std::string& path,
                                           const settings::Values& settings);

}  // namespace mutrace
