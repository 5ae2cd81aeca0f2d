// Programs that put a seccomp filter on themselves.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using OwnSandbox = EndToEndWith<std::tuple<std::string, std::string>>;

TEST_P(OwnSandbox, CostsNeitherTheProgramNorItsReport) {
  const auto& [scenario, way] = GetParam();
  const Command command{program("confined"), scenario, way};
  const Outcome outcome = expect_same_as_native(command, {{"MUTRACE_SAVE", "p"}});
  ASSERT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("#1 busy_lock"));
  EXPECT_EQ(occurrences(outcome.err, "programs that it starts are not profiled"),
            scenario.starts_with("starts_a_program") ? 1 : 0);
  const Profiled run = reported({"p"});
  EXPECT_EQ(run.lock("busy_lock")["locked"], 150);
  expect_figures(run.profile["losses"], {{"calls", 0}, {"figures", 0}});
}

INSTANTIATE_TEST_SUITE_P(
    Filters, OwnSandbox,
    ::testing::Values(std::tuple("without_timers", "prctl"), std::tuple("least", "prctl"),
                      std::tuple("least", "seccomp"), std::tuple("exits_with_a_thread", "seccomp"),
                      std::tuple("forks", "prctl"), std::tuple("starts_a_program", "seccomp"),
                      std::tuple("starts_a_program_by_vfork", "prctl"),
                      std::tuple("fails_to_start_a_program", "prctl"),
                      std::tuple("only_logs", "seccomp"), std::tuple("strict", "prctl")),
    [](const auto& each) { return std::get<0>(each.param) + "_by_" + std::get<1>(each.param); });

}  // namespace
}  // namespace mutrace::test
