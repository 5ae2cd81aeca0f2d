#pragma once

// What `report` and `attach` share.

#include <functional>

#include "report/cli/gates.hpp"
#include "report/live/watched_process.hpp"

namespace mutrace {

/// Checks the options, gets the profile, and writes all that they ask for. Returns the exit status.
/// `source` names where it came from.
int present(const Options& options, const std::string& source,
            const std::function<Report(Gate&, std::optional<Defaults> only_for)>& get_profile);

void require_timeline_if_wanted(const Run& profile, const Options& options,
                                const std::string& source);

/// Waits, with progress on a terminal. Ctrl-C ends it early.
void watch_for(const WatchedProcess& process, Nanoseconds length);

}  // namespace mutrace
