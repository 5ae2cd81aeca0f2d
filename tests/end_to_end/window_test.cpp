// Recording only part of a run.

#include "preload/common/ticks.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Window : public EndToEndWith<Variables> {
 protected:
  /// Paused from the scenario's first step to its second.
  Profiled with_a_pause(const std::string& scenario, int more_steps = 0) {
    Variables variables = GetParam();
    variables.insert({{"MUTRACE_SAVE", "p"}, {"MUTRACE_TIMELINE_MIN", "0"}});
    const auto child = start_stepped({scenario}, variables);
    EXPECT_THAT(mutrace({"pause", std::to_string(child->pid())}).err, IsEmpty());
    next_step();
    EXPECT_THAT(mutrace({"resume", std::to_string(child->pid())}).err, IsEmpty());
    for (int i = 0; i < more_steps; ++i) next_step();
    end_step();
    return {child->finish(), reported({"p"}).profile};
  }

  static void expect_nothing_amiss(const Profiled& run) {
    EXPECT_THAT(run.profile["open_holds"], IsEmpty());
    EXPECT_THAT(run.profile["open_waits"], IsEmpty());
    for (const Json& lock : run.own_locks()) EXPECT_THAT(lock["misuse"], IsEmpty()) << lock["name"];
  }
};
INSTANTIATE_TEST_SUITE_P(Paths, Window,
                         ::testing::Values(Variables{}, Variables{{"MUTRACE_NO_STAMPS", "1"}}));

TEST_P(Window, APauseLeavesOutExactlyWhatHappenedInIt) {
  const Profiled run = with_a_pause("phases", 1);
  EXPECT_EQ(run.own_locks().size(), 2);
  expect_figures(run.lock("early_mutex"), {{"locked", 5202}, {"contended", 1}});
  expect_figures(run.lock("late_mutex"), {{"locked", 5002}, {"contended", 1}});
  EXPECT_GE(run.profile["left_out_ns"], 20'000'000);
  EXPECT_THAT(run.err, HasSubstr("The figures are for a window of"));
}

TEST_P(Window, WhatLastsThroughAPauseLosesThatTime) {
  const Profiled run = with_a_pause("holds_across_both_steps");
  expect_nothing_amiss(run);
  ASSERT_EQ(run.own_locks().size(), 4);
  for (const Json& lock : run.own_locks()) {
    for (const char* const key : {"wait_ns", "hold_ns", "hold_max_ns"})
      EXPECT_LT(lock[key], run.told("whole") - 299e6) << lock["name"] << key;
  }
  EXPECT_EQ(run.lock("early_mutex")["contended"], 1);
  // Taking them again in the pause neither counted nor ended their holds.
  for (const char* const name : {"late_mutex", "the_rwlock"})
    EXPECT_GE(run.lock(name)["hold_ns"], 99e6) << name;
  EXPECT_EQ(run.lock("late_mutex")["locked"], 1);
  // The timeline is in real time.
  ASSERT_EQ(run.profile["events"].size(), 2);
  for (const Json& event : run.profile["events"]) EXPECT_GT(event["length_ns"], 300e6);
}

TEST_P(Window, HoldsThatCrossAnEdgeGiveNoMisuseAndNoFalseBlame) {
  const Profiled run = with_a_pause("holds_across_one_step");
  expect_nothing_amiss(run);
  const Json& lock = run.lock("middle_mutex");
  expect_figures(lock, {{"locked", 1001}, {"contended", 1}});
  EXPECT_EQ(run.blame(lock, "lock_times"), 0);
  EXPECT_EQ(run.lock("the_rwlock")["read_locked"], 1);
}

TEST_P(Window, AnUnlockFromThePauseLeavesOtherReadersAlone) {
  const Profiled run = with_a_pause("readers_across_a_resumption");
  EXPECT_EQ(run.status, 0);
  expect_nothing_amiss(run);
}

using Schedule = EndToEnd;

TEST_F(Schedule, ADelayAndADurationOpenAndCloseTheWindowWithOrWithoutAReporter) {
  const Variables window{{"MUTRACE_DELAY", "200ms"}, {"MUTRACE_DURATION", "1"}};
  for (const std::string reporter : {"", "none"}) {
    Variables variables = window;
    variables.insert({{"MUTRACE_REPORTER", reporter}, {"MUTRACE_SAVE", "p"}});
    const auto start = static_cast<double>(read_nanoseconds(CLOCK_MONOTONIC));
    const Outcome run =
        preloaded({program("stepped"), "follows_the_window", "threaded"}, variables);
    EXPECT_GE(run.told("opened") - start, 200e6);
    EXPECT_GE(run.told("closed") - start, 1200e6);
    EXPECT_LT(run.told("closed") - start, 30e9);
    EXPECT_THAT(run.err, HasSubstr("window of"));
    EXPECT_THAT(run.err, Not(ContainsRegex(" 6,?543 +0 ")));
    if (run.told("in_time") != 0) {
      EXPECT_THAT(run.err, ContainsRegex(" 5,?432 +0 "));
    }
  }
}

TEST_F(Schedule, TheFilesAreWrittenWhenTheWindowCloses) {
  const auto child = start_stepped({"follows_the_window", "threaded", "and stays"},
                                   {{"MUTRACE_DURATION", "1s"}, {"MUTRACE_SAVE", "p"}});
  await("the profile", [&] { return std::filesystem::exists(path("p")); });
  expect_figures(reported({"p"}).profile,
                 {{"paused", true}, {"ending", {{"kind", "running"}, {"code", 0}}}});
  end_step();
  child->finish();
  EXPECT_EQ(reported({"p"}).profile["ending"]["kind"], "exited");
  EXPECT_EQ(files("p").size(), 1);
}

TEST_F(Schedule, AProgramStartedPausedRecordsFromItsResumption) {
  const auto child = start_stepped({"phases"}, {{"MUTRACE_PAUSED", "1"}, {"MUTRACE_SAVE", "p"}});
  const std::string pid = std::to_string(child->pid());
  EXPECT_THAT(mutrace({"pause", pid}).err, HasSubstr("was paused already"));
  next_step();
  mutrace({"resume", pid});
  next_step();
  end_step();
  child->finish();
  const Profiled run = reported({"p"});
  EXPECT_EQ(run.lock("early_mutex")["locked"], 100);
  EXPECT_EQ(run.lock("late_mutex")["locked"], 5002);
}

TEST_F(Schedule, ADurationCountsFromTheResumptionAndAForkedWorkerSharesIt) {
  const auto child =
      start_stepped({"forks_after_a_step"}, {{"MUTRACE_PAUSED", "1"}, {"MUTRACE_DURATION", "1h"}});
  mutrace({"resume", std::to_string(child->pid())});
  end_step();
  EXPECT_THAT(child->finish().err, HasSubstr("#1 late_mutex"));

  const auto brief = start_stepped(
      {"busy"}, {{"MUTRACE_PAUSED", "1"}, {"MUTRACE_DURATION", "1ms"}, {"MUTRACE_SAVE", "p"}});
  EXPECT_THAT(files("p"), IsEmpty());
  mutrace({"resume", std::to_string(brief->pid())});
  await("the window's end", [&] { return !files("p").empty(); });
  EXPECT_GE(reported({"p"}).profile["runtime_ns"], 900'000);
}

TEST_F(Schedule, AWindowThatNeverOpenedIsSaidSo) {
  EXPECT_THAT(mutrace({"--delay=1h", program("stepped"), "two_victims"}).err,
              HasSubstr("Nothing was recorded"));
  EXPECT_THAT(mutrace({"--delay=soon", "true"}).err, HasSubstr("--delay=soon is not a time"));
  EXPECT_THAT(mutrace({"--delay=1h", "true"}).err, IsEmpty());
}

TEST_F(Schedule, APausedProgramGetsTheResultsThatItWouldNatively) {
  for (const char* const scenario : {"every_mutex_call", "every_rwlock_call", "other_primitives",
                                     "standard_library", "misuse"}) {
    EXPECT_THAT(expect_same_as_native({program("counts"), scenario},
                                      {{"MUTRACE_PAUSED", "1"}, {"MUTRACE_TRAP", "1"}})
                    .err,
                HasSubstr("Nothing was recorded"));
  }
}

}  // namespace
}  // namespace mutrace::test
