// The counts of calls that are made too often for each to be looked at.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

constexpr int kTimes = 100'000;

class Repeated : public EndToEndWith<Variables> {
 protected:
  Profiled run(const std::string& scenario) {
    return profile({program("repeated"), scenario}, GetParam());
  }
};

Json uncontended(int times) {
  return {{"locked", times},
          {"contended", 0},
          {"owner_changes", 1},
          {"open_holds", 0},
          {"misuse", Json::array()}};
}

TEST_P(Repeated, EachKindOfLockIsCountedExactly) {
  const Profiled locks = run("locks");
  for (const char* const name : {"the_spinlock", "the_shared_mutex", "the_annotated_lock"})
    expect_figures(locks.lock(name), uncontended(kTimes));
  expect_figures(locks.lock("the_recursive_mutex"), uncontended(3 * kTimes));
  expect_figures(locks.lock("the_rwlock"),
                 {{"locked", kTimes}, {"read_locked", 2 * kTimes}, {"open_holds", 0}});
}

TEST_P(Repeated, NestedHoldsAllEnd) {
  const Json locks = run("nested").own_locks();
  EXPECT_EQ(total_of(locks, "locked"), 8 * kTimes);
  EXPECT_EQ(total_of(locks, "owner_changes"), 64);
  EXPECT_EQ(total_of(locks, "open_holds"), 0);
}

TEST_P(Repeated, FailedTriesAreExactForEachCallAndSampledForEachStack) {
  const Profiled tries = run("tries");
  const Json& lock = tries.lock("the_mutex");
  expect_figures(lock, {{"failed_tries", kTimes}, {"locked", kTimes + 1}});
  double seldom = 0;
  for (const Json& trier : lock["triers"]) {
    if (tries.functions(trier["stack"]).find("try_seldom") != std::string::npos)
      seldom += trier["failed"].get<double>();
  }
  // The standard deviation is 0.015.
  EXPECT_NEAR(seldom / kTimes, 0.25, 0.1);
}

TEST_P(Repeated, SignalsAndSemaphoresAreCountedExactly) {
  const Profiled signals = run("signals");
  expect_figures(signals.lock("the_condition", "conditions"),
                 {{"signals", kTimes}, {"unheard_signals", kTimes}, {"broadcasts", kTimes}});
  expect_figures(signals.lock("the_tickets", "semaphores"),
                 {{"waits", kTimes}, {"signals", kTimes}, {"failed_tries", kTimes}});
  expect_figures(
      signals.lock("the_turnstile"),
      {{"kind", "semaphore_lock"}, {"locked", kTimes + 2}, {"contended", 1}, {"open_holds", 0}});
}

using RepeatedBirths = EndToEnd;

TEST_F(RepeatedBirths, EachNewObjectAtAnOldAddressIsCounted) {
  const Profiled births = profile({program("repeated"), "births"});
  const Json locks = births.own_locks();
  ASSERT_EQ(locks.size(), 1);
  expect_figures(locks[0], {{"instances", kTimes}, {"locked", 2 * kTimes}});
  expect_figures(births.profile["conditions"].at(0),
                 {{"instances", kTimes}, {"destroyed", kTimes}, {"signals", kTimes}});
}

INSTANTIATE_TEST_SUITE_P(Figures, Repeated,
                         ::testing::Values(Variables{}, Variables{{"MUTRACE_NO_STAMPS", "1"}}));

using Semaphores = EndToEnd;

TEST_F(Semaphores, TheTryBeforeAWaitDoesNotShow) {
  const Outcome outcome = expect_same_as_native({program("repeated"), "semaphore_results"});
  EXPECT_EQ(outcome.told("cancelled"), 1);
}

}  // namespace
}  // namespace mutrace::test
