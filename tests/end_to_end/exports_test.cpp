// Each export, in its real reader.

#include <regex>
#include <sstream>

#include "report/render/quantities.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

const std::string kFlameGraph = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";
const std::string kReaders = kSource + "/tests/readers";
const std::string kHostile =
    "</script><img src=x onerror=alert(1)>&amp; 'a\";b\n\x1b[2J\xff@title@ 12";

std::string first_match(const std::string& text, const std::string& pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match[1].str()
                                                             : "no match in: " + text;
}

class Exports : public EndToEnd {
 protected:
  void make(const std::string& format, const std::string& view = "holders") {
    ASSERT_EQ(mutrace({"report", "p", "--format", format, "--view", view, "-o", "export." + format})
                  .status,
              0);
  }

  /// With the same text in every function, file, module and source line too.
  void save_hostile() {
    Json profile =
        save("p", {program("stepped"), "hostile_names", kHostile}, {{"MUTRACE_TIMELINE_MIN", "0"}})
            .profile;
    const std::string text = profile["program"] = profile["locks"][0]["name"];
    for (Json& stack : profile["stacks"]) {
      for (Json& frame : stack)
        frame.update({{"function", "#f;\n\x1b\"&" + frame["line"].dump()},
                      {"file", text},
                      {"module", text},
                      {"source", text}});
    }
    write("p", profile.dump());
  }

  Outcome pprof(const Command& options) {
    return native(Command{"go", "tool", "pprof"} + options + Command{"export.pprof"});
  }
};

TEST_F(Exports, PprofReadsBothViewsWithTheProfilesTotals) {
  SKIP_WITHOUT("go");
  const Json profile = save("p", {program("blame"), "two_holders"}).profile;
  for (const auto& [view, top] :
       Variables{{"holders", "(major_holder\n.*minor|minor_holder\n.*major)"},
                 {"waiters", " 100%  victim\n"}}) {
    make("pprof", view);
    const std::string delay = pprof({"-top", "-unit=ns"}).out;
    EXPECT_EQ(first_match(delay, "of (\\d+)ns total"), profile["wait_ns"].dump());
    EXPECT_THAT(delay, ContainsRegex("Type: delay.*" + top));
    EXPECT_EQ(first_match(pprof({"-top", "-sample_index=contentions"}).out, "of (\\d+) total"),
              profile["locks"][0]["contended"].dump());
  }
  EXPECT_THAT(pprof({"-tags"}).out, ContainsRegex("lock: Total.*the_mutex"));
  EXPECT_THAT(pprof({"-top", "-lines"}).out, ContainsRegex("victim [^ ]*blame.cpp:[0-9]+"));
}

TEST_F(Exports, FlameGraphReadsBothViewsWithTheProfilesTotal) {
  SKIP_WITHOUT(kFlameGraph);
  const Json profile = save("p", {program("blame"), "chain"}).profile;
  for (const char* const view : {"holders", "waiters"}) {
    make("folded", view);
    const Outcome graph = native({"perl", kFlameGraph, "export.folded"});
    EXPECT_THAT(graph.err, IsEmpty());
    EXPECT_EQ(first_match(graph.out, "<title>all \\(([0-9,]+) samples"),
              exact_count(profile["wait_ns"]));
  }
}

TEST_F(Exports, AHolderWhoseUnlockIsATailCallIsThereWithItsCaller) {
  const Outcome run = mutrace({"--format=folded", "-o", "-", program("blame"), "two_holders"});
  EXPECT_THAT(run.out, ContainsRegex("two_holders;minor_holder;\\[the_mutex\\] [0-9]+\n"));
}

TEST_F(Exports, TheTextSaysWhenItShowsOneOfSeveralCallersAndFoldedHasAll) {
  EXPECT_THAT(mutrace({"--save=p", program("stepped"), "two_callers"}).err,
              ContainsRegex("that caller has [5-8][0-9]% of this"));
  EXPECT_THAT(mutrace({"report", "p", "--format=folded"}).out,
              ContainsRegex("two_callers;culprit;.*two_callers;other_caller;culprit;"));
}

TEST_F(Exports, TextFromTheProgramStaysTextInEveryFormat) {
  save_hostile();
  const auto is_raw = ContainsRegex("[\x01-\x09\x0b-\x1f\xff]");
  for (const std::string format : {"text", "classic", "json", "folded", "html", "timeline"}) {
    make(format);
    EXPECT_THAT(read_file(path("export." + format)), Not(is_raw)) << format;
  }
  EXPECT_THAT(read_file(path("export.html")), Not(HasSubstr("<img")));
  EXPECT_THAT(read_file(path("export.folded")),
              ::testing::MatchesRegex("([^#;\n][^;\n]*;)+\\[</script>[^;\n]* 12\\] [0-9]+\n"));
  EXPECT_THAT(Json::parse(read_file(path("export.timeline"))).dump(),
              HasSubstr("wait: </script><img"));
  write("other", R"({"version":1,"runtime_ns":1,"locks":[],"stacks":[]})");
  const Outcome diff = mutrace({"diff", "other", "p", "--threshold=0"});
  EXPECT_THAT(diff.out + diff.err, ::testing::AllOf(HasSubstr("\\x1b[2J"), Not(is_raw)));
  SKIP_WITHOUT("go");
  make("pprof");
  EXPECT_THAT(pprof({"-raw"}).out, ::testing::AllOf(HasSubstr("\\x1b[2J"), Not(is_raw)));
}

/// The checks themselves are in tests/readers/browser.js.
class Browser : public Exports {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("chromium");
    SKIP_WITHOUT(kReaders + "/node_modules/playwright-core");
  }

  void check(const Command& arguments) {
    const Outcome outcome = native(Command{"node", kReaders + "/browser.js"} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
};

TEST_F(Browser, TheReportHasItsPartsAndWorksByMouseAndKeyboardInBothThemes) {
  const Json profile =
      save("p", {program("stepped"), "two_victims"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  make("html");
  check({"report", "export.html",
         duration_text(Nanoseconds(profile["wait_ns"].get<std::uint64_t>()))});
}

TEST_F(Browser, WhatTheHolderWasDoingIsAListAndAFlameGraph) {
  save("p", {program("inside"), "mutex"});
  make("html");
  check({"inside", "export.html"});
}

TEST_F(Browser, TenThousandRowsAreSortedAndSearchedButNotAllDrawn) {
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

TEST_F(Browser, MarkupFromTheProgramIsShownAsText) {
  save_hostile();
  make("html");
  check({"hostile", "export.html"});
}

TEST_F(Browser, AReportOfNoLocksOrOfADeadlockOpens) {
  write("p", R"({"version":1,"locks":[],"stacks":[]})");
  make("html");
  check({"shows", "export.html", "No thread waited"});
  save("p", {program("blame"), "crossed_locks"});
  make("html");
  check({"shows", "export.html", "threads are in a deadlock"});
}

TEST_F(Browser, SpeedscopeReadsFoldedStacksAndTheTimeline) {
  const Json profile =
      save("p", {program("stepped"), "hand_over_hand"}, {{"MUTRACE_TIMELINE_MIN", "0"}}).profile;
  make("folded");
  check({"speedscopeTotal", "export.folded", profile["wait_ns"].dump()});
  mutrace({"report", "p", "--timeline=trace.json"});
  check({"speedscopeEvents", "trace.json"});
}

}  // namespace
}  // namespace mutrace::test
