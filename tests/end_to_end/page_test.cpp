// The HTML pages in real browsers. The checks themselves are in tests/readers/browser.js.

#include "report/wording/quantities.hpp"
#include "tests/end_to_end/exports.hpp"

namespace mutrace::test {
namespace {

const std::string kReaders = kSource + "/tests/readers";

class Chromium : public Exporting {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(browser());
    SKIP_WITHOUT(kReaders + "/node_modules/playwright-core");
  }

  [[nodiscard]] virtual std::string browser() const { return "chromium"; }

  void check(const Command& arguments) {
    const Outcome outcome = native(Command{"node", kReaders + "/browser.js", browser()} + arguments,
                                   {{"HOME", path("")}});
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
};

class Browser : public Chromium, public ::testing::WithParamInterface<std::string> {
 protected:
  [[nodiscard]] std::string browser() const override { return GetParam(); }
};

TEST_P(Browser, TheReportHasItsPartsAndWorksByMouseAndKeyboardInBothThemes) {
  const Json profile =
      save("p", {program("stepped"), "two_victims"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  make("html");
  check({"report", "export.html",
         duration_text(Nanoseconds(profile["wait_ns"].get<std::uint64_t>()))});
}

TEST_P(Browser, WhatTheHolderWasDoingIsAListAndAFlameGraph) {
  stored("three_parts", "p");
  make("html");
  check({"inside", "export.html"});
}

TEST_P(Browser, TenThousandRowsAreSortedAndSearchedButNotAllDrawn) {
  Json profile = Json::parse(read_file(kSample));
  Json lock = profile["locks"][0];
  lock["wait_histogram"] = lock["hold_histogram"] = Json::array({{{"count", 1}, {"total_ns", 99}}});
  profile["locks"].clear();
  profile.erase("wait_ns");
  for (int i = 0; i < 10'000; ++i) {
    lock.update({{"name", "row " + std::to_string(i)}, {"locked", 1000 + i}});
    profile["locks"].push_back(lock);
  }
  write("p", profile.dump());
  make("html");
  check({"manyRows", "export.html"});
}

TEST_P(Browser, MarkupFromTheProgramIsShownAsText) {
  save_hostile();
  make("html");
  check({"hostile", "export.html"});
}

TEST_P(Browser, TheTimeInCallsAndWhatIsNotExplainedAreShown) {
  stored("readers", "p");
  make("html");
  check({"shows", "export.html", "In calls"});
  stored("backing_off", "p");
  make("html");
  check({"sleep", "export.html", "poll_for_turn"});
}

TEST_P(Browser, AReportOfNoLocksOrOfADeadlockOpens) {
  write("p", R"({"version":1,"locks":[],"stacks":[]})");
  make("html");
  check({"shows", "export.html", "Verdict: unsure"});
  save("p", {program("blame"), "crossed_locks"});
  make("html");
  check({"shows", "export.html", "threads are in a deadlock"});
  save("p", {program("orders"), "two_locks"});
  make("html");
  check({"shows", "export.html", "2 threads could have deadlocked"});
}

TEST_P(Browser, AllHoldersAndFramesCanBeReachedAndTheAddressKeepsWhatWasChosen) {
  save("p", {program("stepped"), "many_holders"}, {{"MUTRACE_TIMELINE_MIN", "0"}});
  make("html");
  check({"details", "export.html"});
}

TEST_P(Browser, TheLongestWaitOfACrowdIsToldInFullWithItsHolderAtAnyWidth) {
  Json profile =
      save("p", {program("stepped"), "two_victims"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  profile["locks"][0]["name"] = std::string(150, 'x');
  std::map<std::string, Json> models;
  for (const Json& event : profile["events"]) models.emplace(event["kind"], event);
  profile["events"] = profile["tracks"] = Json::array();
  const auto add = [&](const std::string& kind, int track, int start_ms, int length_ms) {
    Json event = models[kind];
    event.update({{"track", track},
                  {"start_ns", 1'000'000'000'000 + start_ms * 1'000'000L},
                  {"length_ns", length_ms * 1'000'000L}});
    profile["events"].push_back(event);
  };
  constexpr int kBusy = 120;
  for (int i = 0; i < kBusy + 2; ++i) {
    profile["tracks"].push_back({{"tid", 1000 + i},
                                 {"name", i < kBusy    ? "busy"
                                          : i == kBusy ? "quiet"
                                                       : "slow"}});
  }
  for (int i = 0; i < 10 * kBusy; ++i) add("wait", i % kBusy, i / kBusy * 20, 10);
  add("hold", kBusy + 1, 500, 40);
  add("wait", kBusy, 501, 40);
  write("p", profile.dump());
  make("html");
  check({"crowd", "export.html"});
}

TEST_P(Browser, AComparisonHasItsVerdictItsTablesAndAFlameGraphOfTheDifference) {
  save("before", {program("stepped"), "two_victims"});
  save("after", {program("stepped"), "two_callers"});
  mutrace({"diff", "before", "after", "--before-work=1", "--after-work=1", "--format=html", "-o",
           "diff.html"});
  check({"comparison", "diff.html"});
}

TEST_P(Browser, AWaitSaysHowMuchOfItItsHoldCovers) {
  Json profile =
      save("p", {program("stepped"), "two_victims"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  Json events = Json::array();
  for (const auto& [kind, length] : {std::pair{"wait", 3'100'000}, {"hold", 1500}}) {
    Json event = *std::ranges::find_if(profile["events"], [&, kind = kind](const Json& each) {
      return each["kind"] == kind && each["lock"] == 0;
    });
    event.update({{"start_ns", 1'000'000'000'000}, {"length_ns", length}});
    events.push_back(event);
  }
  profile["events"] = events;
  write("p", profile.dump());
  make("html");
  check({"briefHold", "export.html"});
}

TEST_P(Browser, TheFocusedBoxOfATallFlameGraphIsInSight) {
  stored("deep_stack", "p");
  make("html");
  check({"tall", "export.html"});
}

TEST_P(Browser, CutStacksAreJoinedWhereTheyCanBeAndMarkedWhereNot) {
  const auto make_side = [&](const std::string& file, const std::map<Command, int>& waits_ms) {
    Json profile{{"version", 1}, {"runtime_ns", 1'000'000'000}, {"stacks", {Json::array()}}};
    Json lock{{"name", "the_lock"}, {"origin", 0},     {"instances", 1}, {"hold_ns", 1},
              {"locked", 1000},     {"contended", 10}, {"wait_ns", 0}};
    for (const auto& [functions, wait_ms] : waits_ms) {
      lock["waiters"].push_back(
          {{"stack", profile["stacks"].size()}, {"count", 1}, {"wait_ns", wait_ms * 1'000'000}});
      lock["wait_ns"] = lock["wait_ns"].get<int>() + wait_ms * 1'000'000;
      Json& stack = profile["stacks"].emplace_back();
      for (const std::string& function : functions) stack.push_back({{"function", function}});
    }
    lock["holders"] = {
        {{"stack", 0}, {"acquired_at", 0}, {"count", 1}, {"wait_ns", lock["wait_ns"]}}};
    profile["locks"].push_back(lock);
    write(file, profile.dump());
  };
  make_side(
      "before",
      {{{"get", "serve", "main"}, 70}, {{"put", "deep", "serve"}, 30}, {{"log", "stray"}, 10}});
  make_side(
      "after",
      {{{"get", "serve", "main"}, 80}, {{"put", "deep", "serve"}, 16}, {{"log", "stray"}, 10}});
  mutrace({"diff", "before", "after", "--format=html", "-o", "diff.html"});
  check({"cutStacks", "diff.html"});
}

INSTANTIATE_TEST_SUITE_P(Chromium, Browser, ::testing::Values("chromium"));
// Firefox takes seconds to start, so most of its tests are left to .ci/matrix.
INSTANTIATE_TEST_SUITE_P(SlowFirefox, Browser, ::testing::Values("firefox-esr"));

class Firefox : public Chromium {
  [[nodiscard]] std::string browser() const override { return "firefox-esr"; }
};

TEST_F(Firefox, ShowsAReportWithItsFlameGraph) {
  stored("three_parts", "p");
  make("html");
  check({"inside", "export.html"});
}

TEST_F(Chromium, SpeedscopeReadsFoldedStacksAndTheTimeline) {
  const Json profile =
      save("p", {program("stepped"), "hand_over_hand"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  make("folded");
  check({"speedscopeTotal", "export.folded", profile["wait_ns"].dump()});
  mutrace({"report", "p", "--timeline=trace.json"});
  check({"speedscopeEvents", "trace.json"});
}

}  // namespace
}  // namespace mutrace::test
