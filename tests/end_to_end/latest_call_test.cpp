// Which call a running holder is in, where perf does not tell.

#include "tests/end_to_end/inside.hpp"

namespace mutrace::test {
namespace {

/// With perf refused. A parameter is a build of running.cpp.
class LatestCall : public InsideOfEach {
 protected:
  void SetUp() override {
#if !defined(__x86_64__)
    GTEST_SKIP() << "a return address has no fixed word on this architecture";
#endif
  }
  Profiled running(const std::string& scenario, const std::string& hold_us = "1000") {
    return run_with(without_perf_, {program(GetParam()), scenario, hold_us});
  }
};

TEST_P(LatestCall, HasTheRightSharesOfABriefHold) {
  for (const char* const scenario : {"directly", "behind_wrappers", "on_a_futex"}) {
    const Profiled run = well_sampled(without_perf_, {program(GetParam()), scenario, "100"});
    const Shares shares(run);
    // The rest is the unlock, which takes some microseconds to wake a waiter.
    const double placed = shares.with_cpu({{"state", "running"}, {"in_or_after", true}}, "");
    EXPECT_GT(placed, 1 - 3 * five_points(run)) << run.err;
    EXPECT_NEAR(shares.running("parse") / placed, 0.6, five_points(run)) << run.err;
    EXPECT_NEAR(shares.running("render") / placed, 0.3, five_points(run)) << run.err;
    EXPECT_NEAR(shares.running("store") / placed, 0.1, five_points(run)) << run.err;
    EXPECT_THAT(on_one_line(run.err),
                ContainsRegex("or the code after that call, .* Move the call of parse at "
                              "running.cpp:[0-9]+, or the code after it, .* "
                              "running in or after parse .* set kernel.perf_event_paranoid"));
  }
}

TEST_P(LatestCall, ThroughAPointerHasItsLineAndNoName) {
  const Profiled run = running("with_pointers");
  EXPECT_THAT(
      run.err,
      ContainsRegex(
          "( +~[0-9.]+%  running in or after +hold_with_pointers +running.cpp:[0-9]+\n){2}"));
  EXPECT_LT(Shares(run).running("take_"), five_points(run)) << run.err;
}

TEST_P(LatestCall, IsNotOneThatReturnedAtOnceFurtherDown) {
  const Profiled run = running("with_a_helper");
  EXPECT_GT(Shares(run).running("logs_and_computes"), 1 - five_points(run)) << run.err;
  EXPECT_EQ(Shares(run).running("log_briefly"), 0);
}

TEST_P(LatestCall, IsNeitherTheLockCallNorOneBeforeIt) {
  for (const char* const scenario : {"without_a_call", "futex_without_a_call"}) {
    const Profiled run = running(scenario);
    EXPECT_GT(Shares(run).with_cpu({{"activity", "running"}, {"unplaced", true}}, ""),
              1 - five_points(run))
        << run.err;
    EXPECT_THAT(run.err, Not(ContainsRegex("prepare_outside|Move the call")));
    EXPECT_THAT(on_one_line(run.err),
                ContainsRegex("did not tell where. .* set kernel.perf_event_paranoid"));
  }
}

/// The scheduler decides where a holder loses its CPU, so the true share is only roughly the
/// call's.
TEST_P(LatestCall, IsKnownOfAHolderWithoutACpu) {
  const Profiled run = running("without_a_cpu", "20000");
  const Shares shares(run);
  EXPECT_NEAR(shares.of({{"state", "preempted"}}, "parse") / shares.of({{"state", "preempted"}}),
              0.6, 2 * five_points(run))
      << run.err;
  EXPECT_THAT(on_one_line(run.err), ContainsRegex("Preempted holder.* Move the call of parse at"));
}

INSTANTIATE_TEST_SUITE_P(Builds, LatestCall, ::testing::Values("running", "running_framed"),
                         [](const auto& each) { return each.param; });

TEST_F(Inside, ATailCallOfRustsUnlockHidesNotTheCallToMove) {
  SKIP_WITHOUT(program("rust_locks"));
  for (const Command& before : {Command{}, without_perf_}) {
    EXPECT_THAT(on_one_line(run_with(before, {program("rust_locks"), "computing"}).err),
                ContainsRegex("Move the call( of rust_locks::render)? at rust_locks.rs:74[ ,]"));
  }
}

}  // namespace
}  // namespace mutrace::test
