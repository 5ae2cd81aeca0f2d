// Programs that a signal or a timer would harm, while their holders are sampled.

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

using Unnoticed = EndToEndWith<std::string>;

TEST_P(Unnoticed, WithPerfAndWithout) {
  const Command command{program("inside_hazards"), GetParam()};
  const Outcome expected = native(command);
  ASSERT_EQ(expected.status, 0);
  for (const Command& before : {Command{}, kWithoutPerf}) {
    const Profiled outcome = until_seen(command, {holder_in(Activity::running, "burst")}, before);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out, expected.out);
  }
}

INSTANTIATE_TEST_SUITE_P(Programs, Unnoticed,
                         ::testing::Values("sleeps_between_bursts", "blocks_all_signals",
                                           "own_profiler", "changes_its_group", "tiny_signal_stack",
                                           "fibers", "forks_and_execs", "suspends_its_threads",
                                           "recovers_from_faults", "contends_and_then_runs_a_fiber",
                                           "waits_in_io_uring", "counts_its_timers"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mutrace::test
