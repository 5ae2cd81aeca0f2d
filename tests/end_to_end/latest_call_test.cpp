// Which call a running holder is in, where perf does not tell.

#include <set>

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

/// With perf refused. A parameter is a build of running.cpp.
class LatestCall : public EndToEndWith<std::string> {
 protected:
  void SetUp() override {
#if !defined(__x86_64__)
    GTEST_SKIP() << "a return address has no fixed word on this architecture";
#endif
  }

  /// The innermost functions of the places where the holder was found.
  std::set<std::string> places(const std::string& scenario, const std::vector<Sight>& sights,
                               const std::string& hold_us = "1000") {
    const Profiled run = until_seen({program(GetParam()), scenario, hold_us}, sights, kWithoutPerf);
    std::set<std::string> found;
    for (const Json& entry : run.profile["locks"].at(0)["inside"]) {
      const std::string names = run.functions(entry["stack"]);
      if (entry.contains("in_or_after")) found.insert(names.substr(0, names.find(';')));
    }
    return found;
  }
};

using ::testing::AllOf;
using ::testing::Contains;

TEST_P(LatestCall, IsFoundForEachPartOfABriefHold) {
  for (const char* const scenario : {"directly", "behind_wrappers", "on_a_futex"}) {
    EXPECT_THAT(places(scenario,
                       {holder_in_or_after("parse"), holder_in_or_after("render"),
                        holder_in_or_after("::store")},
                       "100"),
                Contains(HasSubstr("parse")))
        << scenario;
  }
}

TEST_P(LatestCall, ThroughAPointerHasItsLineAndNoName) {
  const Sight has_two_lines = [](const Report& profile) {
    std::set<std::uint32_t> lines;
    for (const Lock& lock : profile.locks) {
      for (const Inside& inside : lock.inside) {
        if (inside.in_or_after && !inside.unplaced)
          lines.insert(profile[profile[inside.stack].at(0)].line);
      }
    }
    return lines.size() - lines.count(0) >= 2;
  };
  EXPECT_THAT(places("with_pointers", {has_two_lines}),
              AllOf(Contains(HasSubstr("hold_with_pointers")),
                    Not(Contains(ContainsRegex("parse|render")))));
}

TEST_P(LatestCall, IsNotOneThatReturnedAtOnceFurtherDown) {
  EXPECT_THAT(places("with_a_helper", {holder_in_or_after("logs_and_computes")}),
              Not(Contains(HasSubstr("log_briefly"))));
}

TEST_P(LatestCall, IsNeitherTheLockCallNorOneBeforeIt) {
  for (const char* const scenario : {"without_a_call", "futex_without_a_call"}) {
    EXPECT_THAT(places(scenario, {holder_running_without_a_place()}),
                Not(Contains(ContainsRegex("prepare_outside|lock_contended|mutex_lock"))))
        << scenario;
  }
}

TEST_P(LatestCall, IsKnownOfAHolderWithoutACpu) {
  EXPECT_THAT(places("without_a_cpu", {holder_in_or_after("parse", Activity::preempted)}, "20000"),
              Contains(HasSubstr("parse")));
}
INSTANTIATE_TEST_SUITE_P(Builds, LatestCall, ::testing::Values("running", "running_framed"),
                         [](const auto& each) { return each.param; });

using RustsUnlock = EndToEnd;

TEST_F(RustsUnlock, HidesNotTheCallToMoveThoughItIsATailCall) {
  SKIP_WITHOUT(program("rust_locks"));
  for (const Command& before : {Command{}, kWithoutPerf}) {
    const Profiled run =
        until_seen({program("rust_locks"), "computing"},
                   {holder_in(Activity::running, "render;rust_locks::update")}, before);
    EXPECT_EQ(run.profile["locks"][0]["name"], "rust_locks::COUNTER");
  }
}

}  // namespace
}  // namespace mutrace::test
