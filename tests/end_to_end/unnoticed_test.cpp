// Programs that a signal or a timer would harm, while their holders are sampled.

#include "tests/end_to_end/inside.hpp"

namespace mutrace::test {
namespace {

class Unnoticed : public InsideOfEach {};

TEST_P(Unnoticed, WithPerfAndWithout) {
  const Command command{program("inside_hazards"), GetParam()};
  const Outcome expected = native(command);
  ASSERT_EQ(expected.status, 0);
  for (const Command& before : {Command{}, without_perf_}) {
    const Outcome outcome = native(before + Command{kCommand} + command);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out, expected.out);
    EXPECT_THAT(outcome.err, ContainsRegex("  running [^\n]*\n? *burst "));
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
