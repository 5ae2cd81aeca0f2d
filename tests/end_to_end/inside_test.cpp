// What holders were doing, and where. The shares are for the scripted sampler, the stored captures
// and the benchmark.

#include <fstream>

#include "report/symbols/unwinder.hpp"
#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

class Holders : public EndToEnd {
 protected:
  Profiled scenario(const std::string& name, const std::vector<Sight>& sights,
                    const Command& before = {}) {
    return until_seen({program("inside"), name}, sights, before);
  }

  /// Of the first lock.
  static double waiting_behind(const Profiled& run, const std::string& function) {
    double total = 0;
    for (const Json& entry : run.profile["locks"].at(0)["inside"]) {
      if (run.functions(entry["stack"]).find(function) != std::string::npos)
        total += entry["wait_ns"].get<double>();
    }
    return total;
  }
};

class HoldersOfEach : public Holders, public ::testing::WithParamInterface<std::string> {};

TEST_P(HoldersOfEach, AreSeenBlockedAndRunningWherePerfIsRefused) {
  const Profiled run =
      until_seen({"--as-lock=FlagLock::lock", program("inside"), GetParam()},
                 {holder_in(Activity::system_call, "ask_backend"),
                  holder_in(Activity::running, FrameRegisters::kIsX86 ? "compress_page" : "")},
                 kWithoutPerf);
  // The others' holds cannot be told from the next of the same thread.
  if (GetParam() != "futex" && GetParam() != "flag" && GetParam() != "stream") {
    EXPECT_EQ(waiting_behind(run, "_outside"), 0);
  }
}
INSTANTIATE_TEST_SUITE_P(Kinds, HoldersOfEach,
                         ::testing::Values("mutex", "writers", "spinlock", "once", "semaphore",
                                           "futex", "flag", "stream"),
                         [](const auto& each) { return each.param; });

TEST_F(Holders, PerfGivesWholeStacksUnlessThatIsTurnedOff) {
  if (!perf_is_allowed()) GTEST_SKIP() << "perf events are refused here";
  EXPECT_EQ(
      scenario("computing", {holder_caught_in("compute_for")}).profile["sampling"]["timer_refusal"],
      "none");
  const Profiled without = until_seen({"--no-timers", program("inside"), "computing"},
                                      {holder_in_or_after("compress_page")});
  EXPECT_EQ(without.profile["sampling"]["timer_refusal"], "turned_off");
  EXPECT_EQ(waiting_behind(without, "compute_for"), 0);
  EXPECT_THAT(on_one_line(without.err), HasSubstr("which MUTRACE_NO_TIMERS turns off"));
}

TEST_F(Holders, PerfIsUsedUnderAFilterThatAllowsIt) {
  if (!perf_is_allowed() || geteuid() != 0) GTEST_SKIP() << "this needs root, and perf events";
  const Profiled run =
      scenario("computing", {holder_caught_in("compute_for")}, {program("refusing"), "--"});
  EXPECT_EQ(run.profile["sampling"]["timer_refusal"], "none");
}

TEST_F(Holders, TheSamplerOutlivesAFilterThatKillsForItsCalls) {
  const Profiled run = scenario("computing", {holder_in(Activity::running)},
                                {program("refusing"), "kill", std::to_string(SYS_perf_event_open),
                                 std::to_string(SYS_sched_setattr), "--"});
  EXPECT_EQ(run.profile["sampling"]["timer_refusal"], "refused");
}

TEST_F(Holders, TheyAreInEveryOutput) {
  const Profiled run = stored("three_parts", "saved");
  EXPECT_THAT(
      native({"sh", "-c", "$0 report --format=pprof --view=inside saved | gunzip", kCommand}).out,
      HasSubstr("update_index"));
  EXPECT_THAT(reported({"--function=compress_page", "saved"}).profile["wait_ns"],
              IsWithin(0.001, waiting_behind(run, "compress_page")));
  EXPECT_EQ(waiting_behind(reported({"saved", "saved"}), "ask_backend"),
            2 * waiting_behind(run, "ask_backend"));

  stored("computing", "after");
  const std::string changes = mutrace({"diff", "saved", "after"}).out;
  EXPECT_THAT(changes, ContainsRegex("store_lock: blocked in poll, [^\n]* ~[0-9.]+ s +0\n"));
  EXPECT_EQ(Json::parse(mutrace({"diff", "--format=json", "saved", "after"})
                            .out)["changes"][0]["inside"][0]["load_after"],
            0);
}

TEST_F(Holders, TheyAreInTop) {
  write("state0", "");
  Child child({program("inside"), "computing"}, {{"LD_PRELOAD", kLibrary}}, path(""));
  await("a line on the holder", [&] {
    return ::testing::Value(
        mutrace({"top", std::to_string(child.pid()), "-n1", "-i500ms"}).out,
        ContainsRegex("Holder of store_lock: ~[0-9]+% (running|preempted)( in or after)?, "));
  });
}

TEST_F(Holders, EachReaderIsSeen) {
  const Profiled run = scenario("readers", {holder_in(Activity::system_call, "ask_backend"),
                                            holder_in(Activity::running, "compress_page")});
  EXPECT_EQ(run.profile["locks"][0]["kind"], "rwlock");
}

TEST_F(Holders, BriefHoldsAreToldFromTheWorkBetweenThem) {
  EXPECT_EQ(waiting_behind(scenario("brief", {holder_in(Activity::running, "compress_page")}),
                           "_outside"),
            0);
}

/// A waker's hold is known only by inference, so a stray sample may be misplaced. Each scenario
/// spends most of its time outside.
TEST_F(Holders, WhatAWakerDoesAfterItsWakeOrBeforeItRetakesIsNoPartOfTheHold) {
  for (const char* const name : {"futex_in_turns", "futex_retaken", "flag_retaken"}) {
    const Profiled run = until_seen({"--as-lock=FlagLock::lock", program("inside"), name},
                                    {holder_in(Activity::system_call, "ask_backend")});
    EXPECT_LT(waiting_behind(run, "_outside"), waiting_behind(run, "ask_backend"))
        << name << run.err;
  }
}

TEST_F(Holders, TimeInTheKernelHasItsCaller) {
  EXPECT_THAT(scenario("in_the_kernel", {holder_in(Activity::running, "read;in_the_kernel")}).err,
              HasSubstr("#1 store_lock"));
}

TEST_F(Holders, PerfShowsAnAllocation) {
  if (!perf_is_allowed()) GTEST_SKIP() << "perf events are refused here";
  EXPECT_THAT(scenario("allocating", {holder_caught_in("malloc;make_nodes")}).err,
              HasSubstr("#1 store_lock"));
}

TEST_F(Holders, ABlockedStackReachesTheFunctionThatLocked) {
  for (const auto& [name, function] : Variables{{"deep", "descend(int);handle_deep_request"},
                                                {"tail_call", "hold_over_a_jump"},
                                                {"in_a_handler", "hold_over_a_signal"}}) {
    const Profiled run = scenario(name, {holder_in(Activity::system_call, function)});
    EXPECT_EQ(run.status, 0);
  }
}

TEST_F(Holders, AnotherLockAndASleepAreNamed) {
  const Profiled run =
      scenario("nested", {holder_in(Activity::lock), holder_in(Activity::sleep, "take_a_nap")});
  EXPECT_THAT(run.err, HasSubstr("%  blocked on the lock nested()::journal_lock\n"));
}

TEST_F(Holders, APageFaultIsNamed) {
  if (native({program("inside"), "page_fault"}).status == 77)
    GTEST_SKIP() << "userfaultfd is refused";
  EXPECT_THAT(scenario("page_fault", {holder_in(Activity::page_fault, "touch_page")}).err,
              HasSubstr("page fault"));
}

/// Under a filter the reporter has to share the program's one CPU, and displaces the holder itself.
TEST_F(Holders, APreemptedOneIsFoundByItsOwnClocks) {
  for (const Command& before : {Command{}, kWithoutPerf})
    EXPECT_THAT(scenario("crowded", {report_with("=> Preempted holder")}, before).err,
                HasSubstr("preempted"));
}

TEST_F(Holders, AThrottledOneIsNamedAsSuch) {
  const bool is_version_1 = std::filesystem::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const std::filesystem::path group = std::string("/sys/fs/cgroup/") +
                                      (is_version_1 ? "cpu/" : "") + "mutrace-" +
                                      std::to_string(getpid());
  std::error_code error;
  create_directory(group, error);
  const auto limit = group / (is_version_1 ? "cpu.cfs_quota_us" : "cpu.max");
  if (!exists(limit) || !(std::ofstream(limit) << "10000" << std::flush)) {
    remove(group, error);
    GTEST_SKIP() << "no cgroup with a CPU quota can be made here";
  }
  const Profiled run = scenario("computing", {holder_in(Activity::throttled)},
                                {"sh", "-c", "echo $$ >$0/cgroup.procs && exec \"$@\"", group});
  await("the cgroup to be empty", [&] { return remove(group, error); });
  EXPECT_THAT(run.profile["locks"][0]["inside"].dump(), HasSubstr("throttled"));
}

TEST_F(Holders, InAProcessThatMayNotBeReadTheyHaveStatesAndAreSaidToHaveNoPlaces) {
  const Command nobody = unprivileged();
  std::filesystem::copy_file(program("inside"), path("inside"));
  const Profiled run =
      until_seen({"./inside", "undumpable"},
                 {holder_in(Activity::system_call), holder_running_without_a_place()}, nobody, {},
                 "./mutrace");
  EXPECT_EQ(waiting_behind(run, "ask_backend"), 0);
  EXPECT_THAT(run.err, HasSubstr("The sampler may not read"));
}

TEST_F(Holders, AProfileWithoutThemHasAllWaitingUnsampled) {
  const Json lock = reported({kSample}).profile["locks"].at(0);
  ASSERT_EQ(lock["inside"].size(), 1);
  expect_figures(lock["inside"][0], {{"activity", "unsampled"}, {"wait_ns", lock["wait_ns"]}});
}

}  // namespace
}  // namespace mutrace::test
