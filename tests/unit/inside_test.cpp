// From samples of holders to shares, and from shares to parts and findings.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <random>

#include "report/analysis/findings.hpp"
#include "report/analysis/inside.hpp"
#include "report/analysis/leftovers.hpp"
#include "report/analysis/weigh_samples.hpp"
#include "report/render/wording.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using What = layout::measure::Inside;
using ::testing::ElementsAre;
using ::testing::StartsWith;

constexpr What kLookAtRunning{.call = What::kUnplaced, .activity = Activity::running};
constexpr What kCaught{.activity = Activity::running};
constexpr What kLatestCall{.call = What::kInOrAfter, .activity = Activity::running};
constexpr What kInRead{.call = SYS_read, .activity = Activity::system_call};

/// A lock that `section` takes, and that threads have waited 100 ms for.
class Samples : public ::testing::Test {
 protected:
  Samples() {
    profile.runtime = 100ms;
    lock().instances = 1;
    lock().exclusive = {.acquired = 9, .wait = 100ms, .hold = 90ms};
    lock().holders = {{{}, stack({"section", "main"}), 9, 100ms, 10ms}};
  }

  Lock& lock() { return profile.locks[0]; }

  StackId stack(const std::vector<std::string>& functions) {
    Stack frames;
    for (const std::string& function : functions) {
      frames.push_back(static_cast<FrameId>(profile.frames.size()));
      // `f:2` is another call in `f`, and `f:0` its start.
      const std::size_t colon = function.find(':');
      const std::uint32_t call =
          colon != std::string::npos ? std::stoi(function.substr(colon + 1)) : 1;
      const std::string name = function.substr(0, colon);
      profile.frames.push_back({.function = name,
                                .file = "a.c",
                                .line = call,
                                .offset = (std::hash<std::string>()(name) << 8) + call,
                                .symbol_offset = call});
    }
    profile.stacks.push_back(frames);
    return static_cast<StackId>(profile.stacks.size() - 1);
  }

  void add(What what, std::uint64_t count, Nanoseconds wait, std::vector<std::string> calls = {}) {
    if (calls.empty() || !calls.back().starts_with("section")) calls.emplace_back("section:2");
    calls.emplace_back("main");
    samples.push_back({stack(calls), what, count, wait});
  }

  void weigh(std::size_t most = 100) {
    weigh_samples(profile, lock(), samples,
                  {[&](StackId id) { return profile[id]; }, [](auto) { return nullptr; }}, most);
    if (drop_leftovers(profile, Wrappers(profile, ""), lock())) condense_inside(profile, lock());
    lock().fill_inside();
  }

  std::vector<std::string> parts() {
    weigh();
    std::vector<std::string> lines;
    for (const InsidePart& part : parts_inside(profile, Wrappers(profile, ""), lock())) {
      lines.push_back(percent(share_of(part.wait, lock().wait())) + " " + activity_text(part));
      for (const FrameId frame : part.frames) lines.back() += " < " + profile[frame].function;
    }
    return lines;
  }

  std::vector<std::string> findings() {
    weigh();
    make_findings(profile);
    std::vector<std::string> kinds;
    for (const Finding& finding : profile.findings) kinds.push_back(finding.kind);
    return kinds;
  }

  Profile profile{.locks = {Lock{}}};
  std::vector<Snapshot::Sample> samples;
};

TEST_F(Samples, EachCallHasItsShare) {
  add(kInRead, 60, 54ms, {"fetch"});
  add(kCaught, 30, 27ms, {"pack"});
  add(kCaught, 10, 9ms, {"index"});
  EXPECT_THAT(parts(),
              ElementsAre("60% blocked in read < fetch < section", "30% running < pack < section",
                          "10% running < index < section"));
}

TEST_F(Samples, WaitingThatTheLooksMissedIsNotGivenToWhatTheySaw) {
  add(kInRead, 50, 10ms, {"fetch"});
  EXPECT_THAT(parts(), ElementsAre("87% not sampled", "13% blocked in read < fetch < section"));
}

TEST_F(Samples, ADeeperWordThatNeverChangesMayBeLeftOver) {
  add(kLatestCall, 100, 100ms, {"now:0", "log", "pack"});
  EXPECT_THAT(parts(), ElementsAre("100% running in or after < pack < section"));
}

TEST_F(Samples, ADeeperWordThatChangesIsBelieved) {
  add(kLatestCall, 70, 70ms, {"now:0", "hash", "query:3", "serve"});
  add(kLatestCall, 30, 30ms, {"copy:0", "query:4", "serve"});
  EXPECT_THAT(parts(), ElementsAre("70% running in or after < hash < query < serve < section",
                                   "30% running in or after < copy < query < serve < section"));
}

TEST_F(Samples, TheLockCallItselfIsNoPlace) {
  add(kLatestCall, 100, 100ms, {"section:1"});
  EXPECT_THAT(parts(), ElementsAre("100% running"));
}

TEST_F(Samples, NorIsACallBeforeAnInlinedHelperTookTheLock) {
  const StackId waited_in = stack({"take:9", "section:5", "main"});
  profile.frames[static_cast<std::size_t>(profile[waited_in][0])].inlined = true;
  lock().hold_unknown = true;
  lock().waiters = {{.stack = waited_in, .wait = 100ms}};
  add(kLatestCall, 60, 60ms, {"prepare:0", "section:4"});
  add(kLatestCall, 40, 40ms, {"pack:0", "section:6"});
  EXPECT_THAT(parts(), ElementsAre("60% running", "40% running in or after < pack < section"));
}

TEST_F(Samples, AMallocThatWasOnlyTheLatestCallIsNotBlamed) {
  add(kLatestCall, 100, 100ms, {"malloc:0"});
  EXPECT_THAT(findings(), ElementsAre("computing_under_lock", "long_holds"));
}

TEST_F(Samples, HandoversThatTheBlameRulesOutGoToTheStartOfTheHold) {
  constexpr What kEarly{.call = What::kEarly, .activity = Activity::running};
  add({.activity = Activity::handover}, 30, 30ms);
  add(kEarly, 10, 10ms, {"pack"});
  add(kCaught, 60, 60ms, {"index"});
  const StackId taken = lock().holders[0].acquired_at;
  samples = samples_of(
      {.blame = {{{taken, taken}, {1, 90ms}}, {{taken, {}}, {1, 10ms}}}, .inside = samples},
      lock());
  EXPECT_THAT(parts(), ElementsAre("60% running < index < section", "30% running < pack < section",
                                   StartsWith("10% gone, and a waiter was waking")));
}

TEST_F(Samples, WorkThatIsSpreadStaysWithItsCaller) {
  add(kCaught, 60, 60ms, {"hash", "lookup", "query"});
  for (int i = 0; i < 40; ++i) add(kCaught, 1, 1ms, {"step" + std::to_string(i), "parse", "query"});
  EXPECT_THAT(parts(), ElementsAre("60% running < hash < lookup < query < section",
                                   "40% running < parse < query < section"));
}

TEST_F(Samples, HoweverManyThereAreEachCallKeepsItsShareInFewEntries) {
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    samples.clear();
    lock().inside.clear();
    Nanoseconds in_pack{};
    Nanoseconds in_all{};
    for (int i = 0; i < 500; ++i) {
      std::vector<std::string> calls(random() % 6);
      for (std::string& call : calls) call = "f" + std::to_string(random() % 9);
      const Nanoseconds wait = 5us * (1 + random() % 100);
      calls.emplace_back(random() % 3 == 0 ? "pack" : "index");
      in_pack += calls.back() == "pack" ? wait : Nanoseconds{};
      in_all += wait;
      add(kCaught, 1, wait, calls);
    }
    weigh(40);
    ASSERT_LE(lock().inside.size(), 40);
    ASSERT_EQ(total_wait(lock().inside), lock().wait());
    const auto is_in_pack = [&](const Inside& inside) {
      return std::ranges::any_of(profile[inside.stack],
                                 [&](FrameId id) { return profile[id].function == "pack"; });
    };
    ASSERT_NEAR(share_inside(lock(), is_in_pack), share_of(in_pack, in_all), 0.01);
  }
}

TEST_F(Samples, AHoldThatIsLongOnlyForWantOfACpuIsNotCalledLong) {
  lock().holders[0].mean_hold = 500us;
  add({.call = What::kUnplaced, .activity = Activity::throttled}, 95, 95ms);
  add(kLookAtRunning, 5, 5ms);
  EXPECT_THAT(findings(), ElementsAre("throttled_holder"));
}

TEST_F(Samples, AFullLockBoundsThroughputUnlessItsHoldersLackACpu) {
  EXPECT_EQ(Wording(profile).fullness(lock()),
            "held 90% of the run: this work can grow by 11% at most, however many cores are added");
  add({.call = What::kUnplaced, .activity = Activity::preempted}, 50, 50ms);
  add(kLookAtRunning, 50, 50ms);
  weigh();
  EXPECT_THAT(Wording(profile).fullness(lock()), ::testing::HasSubstr("grow 2.2 times at most"));
  lock().instances = 9;
  EXPECT_EQ(Wording(profile).fullness(lock()), "each held 10% of the run on average");
}

TEST_F(Samples, ALowerBoundOfTheTimeHeldIsGivenOnlyIfItTellsSomething) {
  add(kLookAtRunning, 100, 100ms);
  weigh();
  lock().hold_unknown = true;
  lock().wall = profile.runtime / 20;
  EXPECT_EQ(Wording(profile).fullness(lock()), "held at least ~5.0% of the run");
  lock().instances = 1000;
  EXPECT_EQ(Wording(profile).fullness(lock()), "");
}

}  // namespace
}  // namespace mutrace
