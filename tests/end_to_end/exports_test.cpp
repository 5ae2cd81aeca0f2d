// Each export, in its real reader.

#include <regex>
#include <sstream>

#include "report/wording/quantities.hpp"
#include "tests/end_to_end/exports.hpp"

namespace mutrace::test {
namespace {

const std::string kFlameGraph = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";

std::string first_match(const std::string& text, const std::string& pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match[1].str()
                                                             : "no match in: " + text;
}

class Exports : public Exporting {
 protected:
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

TEST_F(Exports, PprofsFirstMappingIsTheProgramThoughALibraryHasTheFirstLock) {
  SKIP_WITHOUT("go");
  Json profile = save("p", {program("blame"), "two_holders"}).profile;
  for (Json& stack : profile["stacks"]) {
    if (!stack.empty()) stack[0]["module"] = "/lib/libfirst.so";
  }
  profile["modules"].insert(profile["modules"].begin(), Json{{"path", "/lib/libfirst.so"}});
  write("p", profile.dump());
  make("pprof");
  EXPECT_THAT(pprof({"-raw"}).out, ContainsRegex("Mappings\n1: [^\n]*/blame .*libfirst"));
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
  EXPECT_THAT(
      mutrace({"--save=p", program("stepped"), "two_callers"}).err,
      ContainsRegex(
          "\n +(two_callers|other_caller) +stepped.cpp:[0-9]+  \\([5-8][0-9]% of this\\)\n"));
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

}  // namespace
}  // namespace mutrace::test
