#pragma once

#include <sys/types.h>

#include <functional>

#include "preload/common/settings/values.hpp"

namespace mutrace {

/// Runs a program that cannot have the library, and so cannot wait for its own report; or one whose
/// reporter would die with it if it were the first of its pid namespace. We stay as its parent,
/// pass signals on, and end as it did once the report is out.
///
/// `become` execs it, in a child. `watch`, if there is one, runs in another, with the program's id
/// and a descriptor that gives its wait status, or nothing if we are killed first.
int stand_in_for(const std::function<int()>& become, const std::function<void(pid_t, int)>& watch);

/// Whether the settings leave anything for an attached watch of `program` to do.
bool wants_static_watch(const settings::Values& settings, std::string_view program);

/// Does for a static program what a reporter does for others. `ending` gives its wait status.
void watch_static(pid_t pid, int ending, const settings::Values& settings);

}  // namespace mutrace
