// What holders were doing, against programs whose holds are split in known ways.

#include "tests/end_to_end/inside.hpp"

#include <fstream>

namespace mutrace::test {
namespace {

TEST_P(InsideOfEach, HasTheRightSharesWherePerfIsRefused) {
  const Command flags = GetParam() == "flag" ? Command{"--as-lock=FlagLock::lock"} : Command{};
  const Profiled run = run_with(without_perf_, flags + Command{program("inside"), GetParam()});
  Shares(run).expect_the_three();
  EXPECT_LT(Shares(run).of(Json::object(), "_outside"), 0.005) << run.err;
  // Blocking leads by ten points, which is within a sanitized sampler's error.
  EXPECT_THAT(on_one_line(run.err),
              ContainsRegex(MUTRACE_IS_SANITIZED
                                ? "(Blocking|Computing) under the lock"
                                : "Blocking under the lock: [^ ]+ [^ ]+ sleeps in p?poll"));
}

INSTANTIATE_TEST_SUITE_P(Kinds, InsideOfEach,
                         ::testing::Values("mutex", "writers", "spinlock", "once", "semaphore",
                                           "futex", "flag", "stream"),
                         [](const auto& each) { return each.param; });

TEST_F(Inside, PerfGivesWholeStacksUnlessThatIsTurnedOff) {
  if (!perf_is_allowed()) GTEST_SKIP() << "perf events are refused here";
  const Profiled run = scenario({"computing", "1"});
  EXPECT_GT(Shares(run).running("compute_for"), 1 - 2 * five_points(run)) << run.err;
  const Profiled without = run_with({}, {"--no-timers", program("inside"), "computing", "1"});
  EXPECT_EQ(without.profile["sampling"]["timer_refusal"], "turned_off");
  EXPECT_GT(Shares(without).with_cpu({{"in_or_after", true}}, "compress_page"),
            1 - five_points(without));
  EXPECT_THAT(on_one_line(without.err), HasSubstr("which MUTRACE_NO_TIMERS turns off"));
}

TEST_F(Inside, PerfIsUsedUnderAFilterThatAllowsIt) {
  if (!perf_is_allowed() || geteuid() != 0) GTEST_SKIP() << "this needs root, and perf events";
  const Profiled run =
      run_with({program("inside"), "filtered_with_perf"}, {program("inside"), "computing", "1"});
  EXPECT_GT(Shares(run).running("compute_for"), 1 - 2 * five_points(run)) << run.err;
  EXPECT_LT(Shares(run).with_cpu({{"in_or_after", true}}, ""), 0.5) << run.err;
}

TEST_F(Inside, TheSamplerOutlivesAFilterThatKillsForItsCalls) {
  const Profiled run =
      run_with({program("inside"), "hardened"}, {program("inside"), "computing", "1"});
  EXPECT_GT(Shares(run).running(""), 1 - five_points(run)) << run.err;
  EXPECT_EQ(run.profile["sampling"]["timer_refusal"], "refused");
}

TEST_F(Inside, ItIsInEveryOutput) {
  const Profiled run = scenario({"mutex"});
  Shares(run).expect_the_three();
  EXPECT_THAT(run.err, ContainsRegex("held (9.|100)% of the run: this work can grow"));
  EXPECT_THAT(
      run.err,
      ContainsRegex("While others waited, the holder was[^\n]*\n +~[0-9]+%  blocked in p?poll "
                    "[^\n]*\n +ask_backend [^\n]*\n +do_the_three [^\n]*\n +put<"));
  EXPECT_THAT(on_one_line(run.err), HasSubstr("Move the call of do_the_three at inside.cpp:"));
  EXPECT_THAT(run.err, Not(HasSubstr("Move slow work")));

  std::uint64_t folded = 0;
  const std::string stacks = mutrace({"report", "--format=folded", "--view=inside", "saved"}).out;
  std::istringstream lines(stacks);
  for (std::string line; std::getline(lines, line);)
    folded += std::stoull(line.substr(line.rfind(' ')));
  EXPECT_EQ(folded, run.profile["wait_ns"]);
  EXPECT_THAT(
      stacks,
      ContainsRegex(";do_the_three;compress_page;(compute_for;)?.running[a-z ]*.;.store_lock. "));
  EXPECT_THAT(
      native({"sh", "-c", "$0 report --format=pprof --view=inside saved | gunzip", kCommand}).out,
      HasSubstr("update_index"));

  const Profiled narrowed = reported({"--function=compress_page", "saved"});
  EXPECT_NEAR(narrowed.profile["wait_ns"].get<double>() / run.profile["wait_ns"].get<double>(),
              Shares(run).of(Json::object(), "compress_page"), 0.001);
  Profiled merged = reported({"saved", "saved"});
  merged.stolen = run.stolen;
  Shares(merged).expect_the_three();

  save("after", {program("inside"), "computing"});
  const std::string changes = mutrace({"diff", "saved", "after"}).out;
  EXPECT_THAT(changes, ContainsRegex("store_lock: blocked in p?poll, [^\n]* ~[0-9.]+ s +0\n"));
  EXPECT_EQ(Json::parse(mutrace({"diff", "--format=json", "saved", "after"})
                            .out)["changes"][0]["inside"][0]["load_after"],
            0);
}

TEST_F(Inside, ItSolvesTheTutorialsCaseWherePerfIsRefused) {
  SKIP_WITHOUT("g++");
  ASSERT_EQ(native({"g++", "-std=c++20", "-O2", "-g", kSource + "/docs/example/shop.cpp"}).status,
            0);
  EXPECT_THAT(
      on_one_line(run_with(without_perf_, {"./a.out"}).err),
      ContainsRegex("Blocking under the lock: fetch_prices shop.cpp:17 sleeps in nanosleep, "
                    "[^.]*. Move the call at shop.cpp:32 out"));
}

TEST_F(Inside, ItIsInTop) {
  Child child({program("inside"), "computing", "60"}, {{"LD_PRELOAD", kLibrary}}, path(""));
  await("a line on the holder", [&] {
    return ::testing::Value(
        mutrace({"top", std::to_string(child.pid()), "-n1"}).out,
        ContainsRegex("Holder of store_lock: ~[0-9]+% running( in or after)?, "));
  });
}

TEST_F(Inside, ReadersShareTheWritersWaiting) {
  const Profiled run = scenario({"readers"});
  EXPECT_NEAR(Shares(run).of({{"state", "blocked"}}, "ask_backend"), 0.5, five_points(run));
  EXPECT_NEAR(Shares(run).running("compress_page"), 0.5, five_points(run));
}

TEST_F(Inside, ItIsWeighedByTheWaitersAndWhatNobodyWaitedForGetsNothing) {
  const Profiled run = scenario({"weights"});
  EXPECT_NEAR(Shares(run).running("update_index"), 0.2, five_points(run)) << run.err;
  EXPECT_NEAR(Shares(run).running("compress_page"), 0.8, five_points(run)) << run.err;
  EXPECT_EQ(Shares(run).of(Json::object(), "_outside"), 0);
}

TEST_F(Inside, BriefHoldsAreToldFromTheWorkBetweenThem) {
  const Profiled run = scenario({"brief"});
  const double share =
      run.told("compress_page") / (run.told("compress_page") + run.told("update_index"));
  const Shares shares(run);
  EXPECT_NEAR(shares.running("compress_page"), share, 2 * five_points(run)) << run.err;
  EXPECT_EQ(shares.of(Json::object(), "_outside"), 0);
}

TEST_F(Inside, WhatAThreadDoesAfterItsWakeIsNoPartOfTheHold) {
  const Profiled run = scenario({"futex_in_turns"});
  EXPECT_GT(Shares(run).of(Json::object(), "ask_backend"), 0.5) << run.err;
  EXPECT_LT(Shares(run).of(Json::object(), "_outside"), five_points(run)) << run.err;
}

TEST_F(Inside, NorIsWhatItDoesBeforeItTakesTheLockAgain) {
  for (const std::string scenario : {"futex_retaken", "flag_retaken"}) {
    const Profiled run = run_with({}, {"--as-lock=FlagLock::lock", program("inside"), scenario});
    EXPECT_LT(Shares(run).of(Json::object(), "_outside"), 0.02) << run.err;
    // A flag has no word that we know of. Only a waiter that gets a CPU can show that it is taken.
    if (scenario == "futex_retaken") {
      EXPECT_GT(Shares(run).of(Json::object(), "ask_backend"), 0.5) << run.err;
    }
  }
}

TEST_F(Inside, TimeInTheKernelHasItsCaller) {
  const Profiled run = scenario({"in_the_kernel"});
  EXPECT_GT(Shares(run).running("in_the_kernel"), 1 - five_points(run));
  EXPECT_THAT(run.err, ContainsRegex("running in (or after )?read"));
}

TEST_F(Inside, ComputingAndAllocatingAreFindings) {
  EXPECT_THAT(on_one_line(scenario({"computing", "1"}).err),
              ContainsRegex("Computing under the lock: .* Move the call of compress_page at"));
  if (!perf_is_allowed())
    GTEST_SKIP() << "only a whole stack shows that, and perf events are refused";
  EXPECT_THAT(scenario({"allocating"}).err, HasSubstr("Allocating under the lock: make_nodes"));
}

TEST_F(Inside, ADeepStackReachesTheFunctionThatLocked) {
  const Profiled run = scenario({"deep"});
  EXPECT_GT(Shares(run).with_cpu(Json::object(), "descend(int);handle_deep_request"),
            1 - five_points(run));
  EXPECT_THAT(run.err, ContainsRegex("more calls.\n( +descend[^\n]*\n)+ +handle_deep_request "));
}

TEST_F(Inside, ABlockedStackGoesOnThroughATailCall) {
  const Profiled run = scenario({"tail_call"});
  EXPECT_GT(Shares(run).with_cpu(Json::object(), "hold_over_a_jump"), 1 - five_points(run))
      << run.err;
}

TEST_F(Inside, ABlockedStackGoesOnThroughAnAlignedFrameAndASignal) {
  const Profiled run = scenario({"in_a_handler"});
  EXPECT_GT(Shares(run).with_cpu({{"state", "blocked"}}, "hold_over_a_signal"),
            1 - five_points(run))
      << run.err;
}

TEST_F(Inside, AnotherLockAndASleepAreNamed) {
  const Profiled run = scenario({"nested"});
  EXPECT_THAT(run.err, ContainsRegex("~(9.|100)%  blocked on the lock nested..::journal_lock\n"));
  EXPECT_THAT(run.err, ContainsRegex("~(9.|100)%  blocked in a sleep [^\n]*\n +take_a_nap"));
}

TEST_F(Inside, APageFaultIsNamed) {
  if (native({program("inside"), "page_fault"}).status == 77)
    GTEST_SKIP() << "userfaultfd is refused";
  const Profiled run = scenario({"page_fault"});
  EXPECT_GT(Shares(run).of({{"activity", "page_fault"}}, "touch_page"), 1 - five_points(run))
      << run.err;
}

/// Under a filter the reporter has to share the program's one CPU, and displaces the holder itself.
TEST_F(Inside, APreemptedHolderIsFoundByItsOwnClocks) {
  for (const Command& before : {Command{}, without_perf_}) {
    double ran = 0;
    double held = 0;
    const Profiled run =
        well_sampled(before, {program("inside"), "crowded", "2"}, [&](const Outcome& each) {
          ran += each.told("ran");
          held += each.told("held");
        });
    EXPECT_NEAR(Shares(run).of({{"activity", "preempted"}}), 1 - ran / held, five_points(run));
    EXPECT_THAT(run.err, HasSubstr("=> Preempted holder"));
  }
}

TEST_F(Inside, AThrottledHolderIsNamedAsSuch) {
  const bool is_version_1 = std::filesystem::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const std::filesystem::path group = std::string("/sys/fs/cgroup/") +
                                      (is_version_1 ? "cpu/" : "") + "mutrace-" +
                                      std::to_string(getpid());
  std::error_code error;
  create_directory(group, error);
  const auto limit = group / (is_version_1 ? "cpu.cfs_quota_us" : "cpu.max");
  if (!exists(limit) || !(std::ofstream(limit) << "30000" << std::flush)) {
    remove(group, error);
    GTEST_SKIP() << "no cgroup with a CPU quota can be made here";
  }
  const Profiled run = run_with({"sh", "-c", "echo $$ >$0/cgroup.procs && exec \"$@\"", group},
                                {program("inside"), "crowded", "0"});
  await("the cgroup to be empty", [&] { return remove(group, error); });
  EXPECT_NEAR(Shares(run).of({{"state", "preempted"}}), 1 - run.told("ran") / run.told("held"),
              five_points(run));
  EXPECT_THAT(run.err, HasSubstr("=> Throttled holder"));
}

TEST_F(Inside, AProcessThatMayNotBeReadHasItsSharesAndIsSaidToHaveNoPlaces) {
  const Command nobody = unprivileged();
  std::filesystem::copy_file(program("inside"), path("inside"));
  const Profiled run = run_with(nobody, {"./inside", "undumpable"}, "./mutrace");
  const Shares shares(run);
  EXPECT_NEAR(shares.with_cpu({{"state", "blocked"}}, ""), 0.6, shares.tolerance()) << run.err;
  EXPECT_NEAR(shares.running(""), 0.4, shares.tolerance()) << run.err;
  EXPECT_THAT(run.err, ContainsRegex("~[0-9]+%  blocked\n"));
  EXPECT_THAT(on_one_line(run.err), HasSubstr("did not tell where. The sampler may not read"));
}

TEST_F(Inside, TooFewSamplesGiveNoShares) {
  const Profiled run = scenario({"one_short_wait"});
  EXPECT_THAT(run.err, HasSubstr("Too few samples"));
  EXPECT_THAT(run.err, Not(HasSubstr("While others waited")));
  EXPECT_EQ(Shares(run).of({{"stack", 0}, {"activity", "unsampled"}}), 1);
}

TEST_F(Inside, AProfileWithoutItHasAllWaitingUnsampled) {
  EXPECT_EQ(Shares(reported({kSample})).of({{"stack", 0}}), 1);
}

}  // namespace
}  // namespace mutrace::test
