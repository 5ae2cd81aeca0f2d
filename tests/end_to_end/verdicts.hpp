#pragma once

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {

/// Nothing in the run may be suspected of being a lock. A busy machine can still block any thread
/// in the kernel, or hold it up in a real lock, so the stored captures show that such runs are
/// clear.
inline void expect_no_suspicion(const Profiled& run) {
  for (const Json& finding : run.profile["findings"]) {
    EXPECT_THAT(finding["kind"].get<std::string>(),
                Not(ContainsRegex("^woken_|unclear_waits|retried_waits")))
        << finding << run.out;
  }
  const Json& time = run.profile["thread_time"];
  EXPECT_LT(time["lock_wait_ns"], time["idle_ns"].get<double>() / 4) << time;
}

}  // namespace mutrace::test
