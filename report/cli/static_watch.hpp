#pragma once

#include <sys/types.h>

#include "preload/common/settings/values.hpp"

namespace mutrace {

/// Whether the settings leave anything for an attached watch of `program` to do.
bool wants_static_watch(const settings::Values& settings, std::string_view program);

/// Does for a static program what a reporter does for others. `ending` gives its wait status.
void watch_static(pid_t pid, int ending, const settings::Values& settings);

}  // namespace mutrace
