#include <csignal>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Blame : public EndToEnd {
 protected:
  /// Expects the waiting for `name` while the scenario's own function paused to be charged to that.
  void expect_blame_on_scenario(const std::string& scenario, const std::string& name, double ms) {
    const Profiled run = fully_blamed({program("blame"), scenario});
    const Json& lock = run.lock(name);
    const auto is_its_part = IsBetween(ms * 1e6, lock["wait_ns"].get<double>());
    EXPECT_THAT(run.blame(lock, scenario), is_its_part);
    EXPECT_THAT(run.blame(lock, scenario, "stack"), is_its_part);
  }

  std::string report(const Command& arguments) {
    Command command{program("blame")};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return on_one_line(preloaded(command).err);
  }
};

TEST_F(Blame, EachHolderIsChargedItsPartAndAnUnawaitedHoldNothing) {
  for (const Command& command : {Command{program("blame"), "two_holders"},
                                 Command{program("blame"), "two_holders", "robust"}}) {
    const Profiled run = fully_blamed(command);
    const Json& lock = run.lock("the_mutex");
    EXPECT_THAT(run.blame(lock, "major_holder"), IsBetween(3 * 75e6, run.told("major")));
    EXPECT_THAT(run.blame(lock, "major_holder", "stack"), IsBetween(3 * 75e6, run.told("major")));
    EXPECT_THAT(run.blame(lock, "minor_holder"), IsBetween(3 * 25e6, run.told("minor")));
    EXPECT_EQ(run.blame(lock, "innocent_holder"), 0);
  }
}

TEST_F(Blame, TheReportQuotesTheLineAndNamesAHolderWhoseUnlockIsATailCall) {
  const std::string text = report({"two_holders"});
  EXPECT_THAT(text,
              ContainsRegex("Held by [0-9]+% major_holder blame.cpp:[0-9]+ .*// the line to change"
                            ".*% minor_holder blame.cpp.* Waited in 100% victim"));
  EXPECT_THAT(on_one_line(preloaded({program("blame"), "two_holders"}, kWholeReport).err),
              ContainsRegex("Of its life.* victim [0-9]+ ms [0-9]+%"));
}

TEST_F(Blame, AQueueDoesNotShiftItOntoThoseServedLater) {
  expect_blame_on_scenario("queue_of_waiters", "the_mutex", 8 * 75);
}
TEST_F(Blame, GoesToTheOutermostOfRecursiveHolds) {
  expect_blame_on_scenario("recursive_holder", "the_mutex", 50);
}
TEST_F(Blame, CoversAWaitThatTimedOut) {
  expect_blame_on_scenario("holder_that_outlasts_a_timeout", "the_mutex", 50);
}
TEST_F(Blame, CoversAHoldThatEndsInAConditionWait) {
  expect_blame_on_scenario("holder_that_goes_to_sleep", "the_mutex", 100);
}
TEST_F(Blame, GoesToTheLongReaderAndNotTheBriefOnes) {
  expect_blame_on_scenario("long_reader", "the_rwlock", 200);
}
TEST_F(Blame, GoesToTheWriterThatKeptReadersOut) {
  expect_blame_on_scenario("long_writer", "the_rwlock", 3 * 200);
}

TEST_F(Blame, FindsAHotShardOnlyWhereThereIsOne) {
  EXPECT_THAT(report({"shards", "hot"}),
              ContainsRegex("Shard::Shard .*x8.* One hot shard: of 8 such locks"));
  EXPECT_THAT(report({"shards", "even"}), Not(HasSubstr("hot shard")));
}

TEST_F(Blame, FindsStarvedWritersButNotBehindOneLongReader) {
  EXPECT_THAT(report({"readers_in_relay"}), HasSubstr("Writers starved by readers"));
  EXPECT_THAT(report({"long_reader"}), Not(HasSubstr("starved")));
}

TEST_F(Blame, FindsATryLoopThoughNothingWaited) {
  EXPECT_THAT(report({"try_loop"}), HasSubstr("A try loop spins: spin_on_try blame.cpp"));
}

TEST_F(Blame, FollowsAChainOfHoldersToItsRoot) {
  EXPECT_THAT(
      report({"chain"}),
      ContainsRegex("blocked on inner_mutex, whose holder was blocked on root_mutex. The root of "
                    "the chain is root_mutex, held by chain"));
}

TEST_F(Blame, FindsAChainHoweverManyLocksItsHolderHasAndIfItNeverEnds) {
  for (const Command& scenario :
       {Command{"chain_behind_many_holds"}, Command{"chain_behind_many_holds", "killed"}}) {
    const Profiled run = profile(Command{program("blame")} + scenario);
    expect_figures(run.profile["findings"][0],
                   {{"kind", "chain"}, {"locks", {"the_mutex", "inner_mutex"}}});
    EXPECT_GT(run.profile["findings"][0]["evidence"]["share"], 0.8);
  }
}

TEST_F(Blame, LocksThatNobodyWaitedForGetRowsOnlyOnRequest) {
  const Command scenario{program("blame"), "chain_behind_many_holds"};
  EXPECT_THAT(mutrace(scenario).err, Not(HasSubstr("others[")));
  EXPECT_THAT(mutrace(Command{"--max=10"} + scenario).err, HasSubstr("others["));
}

TEST_F(Blame, KnowsTheThreadsThatWereRunnableAtOnceAndTheCpusThatTheyMayUse) {
  const Json crowd = until_seen({program("blame"), "crowd"},
                                {[](const Report& so_far) { return so_far.runnable_threads >= 6; }},
                                {"taskset", "-c", std::to_string(sched_getcpu())})
                         .profile;
  EXPECT_GT(crowd["thread_count"], 30);
  EXPECT_THAT(crowd["runnable_threads"].get<int>(), ::testing::AnyOf(6, 7, 8));
  EXPECT_LE(crowd["usable_millicpus"], 1000);
  EXPECT_GT(crowd["usable_millicpus"], 0);
}

TEST_F(Blame, FindsNoChainInAWaitThatEndedBeforeTheHold) {
  EXPECT_THAT(
      profile({program("blame"), "nested_after_a_wait"}).lock("the_mutex")["holders_waited_for"],
      IsEmpty());
}

TEST_F(Blame, AKilledDeadlockIsReportedWithItsCycle) {
  EXPECT_THAT(
      report({"crossed_locks"}),
      ContainsRegex("2 threads are in a deadlock:.* has held the_mutex for [^T]* forwards blame.cpp"
                    "[^T]*Thread [^T]* has waited for inner_mutex"));
  const Profiled run = profile({program("blame"), "crossed_locks"});
  EXPECT_EQ(run.status, -SIGKILL);
  EXPECT_EQ(run.profile["cycles"].size(), 1);
  ASSERT_EQ(run.profile["findings"].size(), 1);
  EXPECT_EQ(run.profile["findings"][0]["kind"], "lock_order");
  EXPECT_THAT(report({"reader_that_wants_to_write"}), HasSubstr("deadlock with itself"));
}

TEST_F(Blame, OpenWaitsAreCountedAndBlamedButAreNoDeadlock) {
  const Profiled run = profile({program("blame"), "stuck_without_a_cycle"});
  const Json& lock = run.lock("the_mutex");
  expect_figures(lock, {{"open_waits", 2}, {"open_holds", 1}, {"locked", 1}, {"contended", 0}});
  EXPECT_GT(lock["wait_ns"], 390e6);
  EXPECT_GT(lock["hold_ns"], 195e6);
  EXPECT_EQ(run.blame(lock, "stuck_without_a_cycle"), lock["wait_ns"]);
  const std::string text = report({"stuck_without_a_cycle"});
  EXPECT_THAT(text, HasSubstr("Still open, and counted up to the end: 2 waits, 1 hold"));
  EXPECT_THAT(text, Not(HasSubstr("deadlock")));
}

}  // namespace
}  // namespace mutrace::test
