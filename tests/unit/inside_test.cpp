// From samples of holders to shares, and from shares to parts and findings.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <random>

#include "report/names/known_frames.hpp"
#include "report/names/namer.hpp"
#include "report/rows/steps.hpp"
#include "report/wording/wording.hpp"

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
    lock().exclusive = {.acquired = 9, .wait = 100ms};
    lock().exclusive_hold.total = 90ms;
    lock().holders = {{{}, stack({"section", "main"}), 9, 100ms, 10ms}};
  }

  Group& lock() { return group; }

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
    group.looks.push_back({stack(calls), what, count, wait});
  }

  /// Takes the lock through the stages. `other_waiting` is another lock's.
  const LockRow& weigh(Nanoseconds other_waiting = {}) {
    Snapshot snapshot{
        profile, {group, {}}, std::vector<std::vector<layout::Frame>>(profile.stacks.size())};
    snapshot.rows[1].exclusive.wait = other_waiting;
    ModuleFiles files(0);
    Symbolizer none("/", files, {});
    Parts parts = describe({snapshot, none, profile}, nullptr);
    make_rows(parts, "");
    report = judge(finish_rows(std::move(parts)));
    return report.locks[other_waiting > group.wait() ? 1 : 0];
  }

  std::string fullness() {
    const Lock& row = weigh();
    return Wording(report).fullness(row);
  }

  std::vector<std::string> parts() {
    std::vector<std::string> lines;
    for (const InsidePart& part : parts_inside(report, weigh())) {
      lines.push_back(percent(share_of(part.wait, lock().wait())) + " " + activity_text(part));
      for (const FrameId frame : part.frames) lines.back() += " < " + report[frame].function;
    }
    return lines;
  }

  std::vector<std::string> findings() {
    weigh();
    std::vector<std::string> kinds;
    for (const Finding& finding : report.findings) kinds.push_back(finding.kind);
    return kinds;
  }

  Profile profile;
  Group group;
  Report report;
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
  lock().holding = Certainty::unknown;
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
  group.holders.clear();
  group.blame = {{{taken, taken}, {1, 90ms}}, {{taken, {}}, {1, 10ms}}};
  settle_blame({{}, {}, {{}, {{1}, {2}}}}, group);
  EXPECT_THAT(parts(), ElementsAre("60% running < index < section", "30% running < pack < section",
                                   StartsWith("10% handing the lock over")));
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
    group.looks.clear();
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
    // A lock with a fifteenth of the waiting gets 40 entries.
    const Lock& row = weigh(1400ms);
    ASSERT_LE(row.inside.size(), 40);
    ASSERT_EQ(total_wait(row.inside), row.wait());
    const auto is_in_pack = [&](const Inside& inside) {
      return std::ranges::any_of(report[inside.stack],
                                 [&](FrameId id) { return report[id].function == "pack"; });
    };
    ASSERT_NEAR(share_inside(row, is_in_pack), share_of(in_pack, in_all), 0.01);
  }
}

TEST_F(Samples, AHoldThatIsLongOnlyForWantOfACpuIsNotCalledLong) {
  lock().holders[0].mean_hold = 500us;
  add({.call = What::kUnplaced, .activity = Activity::throttled}, 95, 95ms);
  add(kLookAtRunning, 5, 5ms);
  EXPECT_THAT(findings(), ElementsAre("throttled_holder"));
}

TEST_F(Samples, AFullLockBoundsThroughputUnlessItsHoldersLackACpu) {
  EXPECT_EQ(fullness(), "held 90% of the run: until that changes, more cores can add 11% at most");
  add({.call = What::kUnplaced, .activity = Activity::preempted}, 50, 50ms);
  add(kLookAtRunning, 50, 50ms);
  EXPECT_THAT(fullness(), ::testing::HasSubstr("give 2.2 times the work at most"));
  lock().instances = 9;
  EXPECT_EQ(fullness(), "the hottest was held at least ~10% of the run");
}

TEST_F(Samples, ALowerBoundOfTheTimeHeldIsGivenOnlyIfItTellsSomething) {
  add(kLookAtRunning, 100, 100ms);
  lock().holding = Certainty::unknown;
  lock().wall.length() = profile.runtime / 20;
  EXPECT_EQ(fullness(), "held at least ~5.0% of the run");
  lock().instances = 1000;
  EXPECT_EQ(fullness(), "");
}

}  // namespace
}  // namespace mutrace
