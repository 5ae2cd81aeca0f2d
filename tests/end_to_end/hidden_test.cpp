// Where the threads' time went, and locks in whose calls no thread blocks.

#include <fmt/format.h>

#include "tests/end_to_end/sights.hpp"
#include "tests/end_to_end/verdicts.hpp"

namespace mutrace::test {
namespace {

class Hidden : public EndToEnd {
 protected:
  Profiled run_of(const std::string& scenario) {
    return save("saved", {program("hidden"), scenario});
  }
  std::string text() { return mutrace({"report", "saved"}).out; }
};

TEST_F(Hidden, ThePartsOfThreadTimeAgreeWithTheThreadsOwnClocks) {
  for (const Command& load : {Command{"8", "2000", "100"}, {"6", "100", "4000"}}) {
    const Profiled run = profile(Command{program("hidden"), "shares"} + load);
    const Json& time = run.profile["thread_time"];
    double lives = 0;
    for (const Json& part : time) lives += part.get<double>();
    EXPECT_EQ(lives, run.profile["clocks"]["lives_ns"]);
    const double rest =
        run.told("lives") - run.told("running") - run.told("waited") - run.told("idle");
    for (const auto& [key, own] : {std::pair{"running_ns", run.told("running")},
                                   {"waiting_for_cpu_ns", rest},
                                   {"lock_wait_ns", run.told("waited")},
                                   {"unexplained_ns", 0.0},
                                   {"idle_ns", run.told("idle")}})
      EXPECT_NEAR(time[key].get<double>() / lives, own / run.told("lives"), 0.05) << key << time;
  }
}

TEST_F(Hidden, APolledMutexIsRankedWithItsHolder) {
  for (const char* const scenario : {"try_and_sleep", "try_and_yield"}) {
    const Profiled run = run_of(scenario);
    const Json& lock = run.lock("cache_lock");
    EXPECT_EQ(run.profile["verdict"], "contended");
    EXPECT_EQ(lock["locked"], 24);
    EXPECT_THAT(lock["wait_ns"], IsBetween(run.told("waited") / 2, run.told("waited"))) << scenario;
    EXPECT_GT(run.blame(lock, "poller"), lock["wait_ns"].get<double>() / 2) << scenario;
  }
}

TEST_F(Hidden, TimersAndATryThatIsNotRepeatedAreNoWaits) {
  const Profiled janitor = run_of("janitor");
  EXPECT_EQ(total_of(janitor.own_locks(), "wait_ns"), 0);
  expect_no_suspicion(janitor);
  expect_no_suspicion(run_of("timers"));
}

TEST_F(Hidden, TheTutorialsSleepsAreNoRetriesAndKeepTheirStacks) {
  SKIP_WITHOUT("g++");
  ASSERT_EQ(native({"g++", "-std=c++20", "-O2", "-g", kSource + "/docs/example/shop.cpp"}).status,
            0);
  const Profiled run = save("saved", {"./a.out"});
  EXPECT_THAT(run.profile["findings"].dump(), Not(HasSubstr("retried_waits")));
  EXPECT_THAT(mutrace({"report", "saved", "--format=folded", "--view=inside"}).out,
              Not(ContainsRegex("fetch_prices[^\n]*fetch_prices")));
}

TEST_F(Hidden, ALockOfTheKernelsHasItsNameAndItsHolder) {
  for (const auto& [scenario, name, has_holder] :
       {std::tuple{"whole_file", "/ledger.lock: file lock", true},
        {"byte_range", "/ledger.lock: file lock", true},
        {"region", "/ledger.lock: file lock", true},
        {"open_file_range", "/ledger.lock: file lock", false},
        {"system_v", "semaphore 0 of set [0-9]+: System V semaphore used as a lock", true}}) {
    const std::string holder = has_holder ? "process" : "not placed: nothing tells who holds";
    // Only its taker's post, after the wait, shows that the semaphore is a lock.
    const Profiled run = until_seen({program("hidden"), scenario},
                                    {report_with("Verdict: contended.*Held by [^a-z]*" + holder +
                                                 "|Not explained: semaphore")});
    EXPECT_THAT(on_one_line(run.err),
                ContainsRegex(fmt::format("#1 [^#]*{}.*Waited in .* hidden.cpp:", name)));
    if (has_holder) {
      EXPECT_EQ(run.profile["locks"][0]["holding_threads"][0]["tid"], run.told("holder"));
    }
  }
}

TEST_F(Hidden, WhatNothingShowsToBeIdleIsListedByItsStack) {
  EXPECT_EQ(run_of("polled_file").profile["verdict"], "unsure");
  EXPECT_THAT(text(), ContainsRegex("sleep between tries.*Slept in\n +100%  polled_file"));
  EXPECT_EQ(reported({"--as-lock=polled_file::lambda", "saved"}).profile["verdict"], "contended");

  for (const auto& [scenario, place] :
       {std::pair{"system_v_signal", "System V semaphore, for.*Slept in.*system_v_signal"},
        {"full_pipe", "write: blocked in the kernel.*Blocked in +100% +flood"}}) {
    const Profiled run = until_seen({program("hidden"), scenario},
                                    {report_with(std::string("Verdict: unsure.*") + place)});
    EXPECT_GT(run.profile["thread_time"]["unexplained_ns"], 0);
  }
}

TEST_F(Hidden, SleepsAndLocksOfTheKernelsFailAsTheyDoWithoutUs) {
  EXPECT_THAT(expect_same_as_native({program("hidden"), "results"}).out, HasSubstr("yield 0"));
}

TEST_F(Hidden, ReadersOfOneLockAreRankedByTheTimeInTheirCalls) {
  const Profiled run = run_of("readers_of_one");
  EXPECT_EQ(run.profile["verdict"], "contended");
  EXPECT_THAT(on_one_line(text()),
              ContainsRegex("Lock calls that did not wait took ~.* In calls .*#1 shelves.0..lock.*"
                            "Costly without a wait.*Called in, by CPU time +100% +look_up"));
  EXPECT_THAT(text(), IsNoAllClear());
  EXPECT_THAT(run_of("readers_of_their_own").profile["findings"].dump(),
              Not(HasSubstr("costly_calls")));
}

TEST_F(Hidden, FailOnTakesVerdictsAndKindsOfFinding) {
  run_of("polled_file");
  for (const auto& [list, status] : {std::pair{"unsure", 3},
                                     {"hung,retried_waits", 3},
                                     {"hung,contended,long_holds", 0},
                                     {"unsur", 2}})
    EXPECT_EQ(mutrace({"report", "saved", "--fail-on", list}).status, status) << list;
  EXPECT_THAT(mutrace({"report", "saved", "--fail-on=unsure"}).err,
              HasSubstr("saved has the verdict unsure"));
  EXPECT_THAT(mutrace({"report", "saved", "--fail-on=unsur"}).err,
              HasSubstr("\"unsur\" is neither a verdict"));

  const Child stuck({program("unwatched"), "deadlock"}, {}, path(""));
  await_step();
  await("the verdict", [&] {
    return mutrace({"attach", std::to_string(stuck.pid()), "--duration=300ms", "--fail-on=hung"})
               .status == 3;
  });
}

}  // namespace
}  // namespace mutrace::test
