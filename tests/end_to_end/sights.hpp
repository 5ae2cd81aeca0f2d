#pragma once

// Waiting for the sampler to have seen something, however long the machine takes over that.

#include <sys/syscall.h>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {

/// Goes before a command, as Docker's filter does.
inline const Command kWithoutPerf{program("refusing"), std::to_string(SYS_perf_event_open), "--"};

/// A holder was doing that, with `function` on its stack. The names there end in semicolons.
Sight holder_in(Activity activity, const std::string& function = "");
/// The same for a running holder, as its latest call tells it, and as perf does.
Sight holder_in_or_after(const std::string& function, Activity activity = Activity::running);
Sight holder_caught_in(const std::string& function);
/// Among many samples, so that a wrong place would have had its chance.
Sight holder_running_without_a_place();

/// A thread has waited or slept there.
Sight waiter_in(const std::string& function);

/// The text report, on one line, has a match.
Sight report_with(const std::string& pattern);

/// Until the sampler that `pid` or one of its descendants has is done with that many more rests.
/// The usual number is enough for what holders do to be reported.
void await_looks(pid_t pid, std::uint64_t looks = 100);

}  // namespace mutrace::test
