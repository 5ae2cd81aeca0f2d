#pragma once

// A program can take rights away from itself that we depend on: system calls, and the CPU's
// counter.

#include "preload/base/callback.hpp"

namespace mutrace {

/// For prctl() and seccomp(), with their first three arguments. Prepares for what the call takes
/// away, and returns the result of `real_call`.
int call_that_may_confine(long number, long first, long second, long third, Callback real_call);

/// A program that is started by exec has the filters too, but the library in it would not know
/// them. So if they would punish any call of ours, this takes the library out of LD_PRELOAD.
void keep_library_from_filtered_programs(char* const* environment);

}  // namespace mutrace
