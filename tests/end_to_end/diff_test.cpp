#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Diff : public EndToEnd {
 protected:
  struct Row {
    std::string name;
    /// Of its origin; empty for a lock with a name of its own.
    std::vector<std::string> functions;
    int line;
    std::uint64_t wait_ms;
    std::string user = {};
    /// With 1, time stands for the work.
    std::uint64_t locked = 1;
  };

  void make(const std::string& file, std::uint64_t seconds, const std::vector<Row>& rows) {
    Json profile{{"version", 1},
                 {"runtime_ns", seconds * 1'000'000'000},
                 {"stacks", {Json::array()}},
                 {"locks", Json::array()}};
    for (const Row& row : rows) {
      Json stack = Json::array();
      for (const std::string& function : row.functions)
        stack.push_back({{"function", function}, {"file", "a.cpp"}, {"line", row.line}});
      const std::size_t user = profile["stacks"].size();
      profile["stacks"].push_back(Json::array({{{"function", row.user}}}));
      const Json part{
          {"stack", user}, {"acquired_at", 0}, {"count", 1}, {"wait_ns", row.wait_ms * 1'000'000}};
      profile["locks"].push_back({{"name", row.name},
                                  {"named_by", stack.empty() ? "variable" : "origin"},
                                  {"origin", profile["stacks"].size()},
                                  {"origin_is_init", true},
                                  {"instances", 1},
                                  {"locked", row.locked},
                                  {"contended", 1},
                                  {"hold_ns", 1},
                                  {"wait_ns", part["wait_ns"]},
                                  {"waiters", {part}},
                                  {"holders", {part}}});
      profile["stacks"].push_back(stack);
    }
    write(file, profile.dump());
  }

  void amend(const std::string& file, const std::string& pointer, const Json& value) {
    Json profile = Json::parse(read_file(path(file)));
    profile[Json::json_pointer(pointer)] = value;
    write(file, profile.dump());
  }

  /// A file for each of the times, with one lock that was taken a thousand times.
  Command runs(const std::string& side, const std::vector<std::uint64_t>& waits_ms) {
    Command files;
    for (const std::uint64_t wait_ms : waits_ms) {
      make(files.emplace_back(side + std::to_string(files.size())), 1,
           {{"lock", {}, 0, wait_ms, "", 1000}});
    }
    return files;
  }

  Json json(const Command& arguments) {
    return Json::parse(mutrace(Command{"diff", "--format=json"} + arguments).out);
  }
  std::string text(const Command& arguments = {"before", "after"}) {
    return on_one_line(mutrace(Command{"diff"} + arguments).out);
  }

  /// Such as `worse:a>a`.
  std::vector<std::string> verdicts(const Command& arguments = {"before", "after"}) {
    std::vector<std::string> all;
    const Json diff = json(arguments);
    const auto name = [](const Json& side) {
      return side.is_null() ? "" : side["name"].get<std::string>();
    };
    for (const Json& change : diff["changes"])
      all.push_back(change["verdict"].get<std::string>() + ":" + name(change["before"]) + ">" +
                    name(change["after"]));
    return all;
  }
};

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

TEST_F(Diff, AllowsForTheLengthsOfTheRunsAndPutsTheLargestChangeFirst) {
  make("before", 1,
       {{"steady", {}, 0, 100}, {"cured", {}, 0, 100}, {"sick", {}, 0, 10}, {"old", {}, 0, 5}});
  make("after", 10,
       {{"steady", {}, 0, 1020}, {"cured", {}, 0, 200}, {"sick", {}, 0, 400}, {"new", {}, 0, 5}});
  EXPECT_THAT(verdicts(), ElementsAre("better:cured>cured", "worse:sick>sick", "went:old>",
                                      "same:steady>steady", "appeared:>new"));
  EXPECT_THAT(
      text(),
      ContainsRegex("fell from 215 ms/s to 16[23] ms/s.*But the waiting for sick rose.*"
                    "cured better -80% before 100 ms/s .* after 20 ms/s .* sick worse \\+300%"));
}

TEST_F(Diff, JudgesASaturatedLockByItsAcquisitions) {
  make("before", 4, {{"journal", {}, 0, 20'000, "", 360}});
  make("after", 1, {{"journal", {}, 0, 5000, "", 360}});
  const Json diff = json({"before", "after"});
  expect_figures(diff, {{"verdict", "better"}, {"unit", "acquisition"}, {"noise_known", false}});
  expect_figures(diff["after"],
                 {{"load", 5}, {"wait_ns", 5'000'000'000}, {"runtime_ns", 1'000'000'000}});
  EXPECT_THAT(text(), ContainsRegex("-75%.*noise is not known.*in all 20.0 s 5.00 s .* each second "
                                    "5.00 s/s 5.00 s/s .*Length of the run 4.00 s 1.00 s"));
  EXPECT_EQ(mutrace({"diff", "after", "before", "--threshold=5%"}).status, 0);
  EXPECT_EQ(mutrace({"diff", "after", "before", "--fail-if-worse"}).status, 3);
  EXPECT_EQ(mutrace({"diff", "before", "after", "--fail-if-worse"}).status, 0);

  make("after", 4, {{"journal", {}, 0, 20'000, "", 90}});
  EXPECT_THAT(text(),
              ContainsRegex("Worse.*The work done fell, if .* journal follow it: -75% in all"));
}

TEST_F(Diff, GivesNoVerdictThatHangsOnTheWorkUntilItIsGiven) {
  make("before", 1, {{"batched", {}, 0, 900, "", 1'000'000}});
  make("after", 1, {{"batched", {}, 0, 90, "", 1000}});
  EXPECT_THAT(verdicts(), ElementsAre("unclear:batched>batched"));
  EXPECT_THAT(text(), AllOf(HasSubstr("Unclear: "), HasSubstr("--before-work")));
  EXPECT_EQ(mutrace({"diff", "before", "after", "--fail-if-worse"}).status, 0);
  EXPECT_EQ(json({"before", "after", "--before-work=500", "--after-work=500"})["verdict"],
            "better");
  EXPECT_THAT(text({"before", "after", "--before-work=500", "--after-work=5"}),
              ContainsRegex("Worse.*The work done fell: -99% in all"));

  // The same job, in a build that takes the lock four times as often and is slower.
  make("before", 2, {{"chatty", {}, 0, 1400, "", 240}});
  make("after", 3, {{"chatty", {}, 0, 2200, "", 960}});
  EXPECT_THAT(verdicts(), ElementsAre("unclear:chatty>chatty"));
  EXPECT_EQ(mutrace({"diff", "before", "after", "--fail-if-worse"}).status, 3);
  EXPECT_EQ(mutrace({"diff", "after", "before", "--fail-if-worse"}).status, 0);
  // A server that does four times the work in the same time.
  make("after", 2, {{"chatty", {}, 0, 2200, "", 960}});
  EXPECT_THAT(verdicts(), ElementsAre("better:chatty>chatty"));

  make("before", 4, {{"uncounted", {}, 0, 20'000}});
  make("after", 1, {{"uncounted", {}, 0, 5000}});
  EXPECT_EQ(json({"before", "after"})["verdict"], "unclear");
}

TEST_F(Diff, ASaturatedLockWithoutACountIsTheSameOnlyIfItsNumberOfWaitsIsToo) {
  for (const std::string file : {"before", "after"}) {
    make(file, 1, {{"uncounted", {}, 0, 3000}});
    amend(file, "/locks/0/locked_unknown", true);
    amend(file, "/locks/0/contended", 1000);
  }
  EXPECT_THAT(verdicts(), ElementsAre("same:uncounted>uncounted"));
  amend("after", "/locks/0/contended", 4000);
  EXPECT_THAT(verdicts(), ElementsAre("unclear:uncounted>uncounted"));
  EXPECT_THAT(text(), HasSubstr("Unclear: a lock that is always taken"));
}

TEST_F(Diff, CallsAChangeOnlyWhatExceedsTheSpreadOfSeveralRuns) {
  const Command before = runs("a", {800, 1000, 1200}) + Command{"vs"};
  const Command noisy = before + runs("b", {700, 830, 960});
  EXPECT_THAT(verdicts(noisy), ElementsAre("same:lock>lock"));
  EXPECT_THAT(text(noisy), ContainsRegex("No change beyond the noise.*-17%.*800 ms to 1.20 s"));
  EXPECT_THAT(text(before + runs("e", {100, 110, 120})), HasSubstr("Better: "));
  const Command worse = before + runs("c", {1900, 2000, 2100});
  expect_figures(json(worse)["after"],
                 {{"runs", 3}, {"wait_ns", 2'000'000'000}, {"least_cost_ns", 1'900'000'000}});
  EXPECT_EQ(json(worse)["verdict"], "worse");
  EXPECT_EQ(json(worse + Command{"--before-work=8,10,12", "--after-work=19,20,21"})["verdict"],
            "same");
  EXPECT_EQ(mutrace(Command{"diff", "--threshold=5%"} + worse).status, 3);
  EXPECT_EQ(
      mutrace(Command{"diff", "--threshold=5%"} + before + runs("d", {900, 1200, 1500})).status, 0);
}

TEST_F(Diff, SleepThatMayBeALockCountsAndOutweighsASliver) {
  const auto make_side = [&](const std::string& file, const std::string& capture,
                             std::uint64_t wait_ms) {
    Json profile = stored(capture, file).profile;
    profile.erase("wait_ns");
    profile["runtime_ns"] = 400'000'000;
    make(file, 1, {{"sliver", {}, 0, wait_ms, "", 1000}});
    profile["locks"] = Json::parse(read_file(path(file)))["locks"];
    write(file, profile.dump());
  };
  make_side("asleep", "unclear_futex", 1);
  make_side("awake", "fed_pool", 9);
  expect_figures(json({"awake", "asleep"}), {{"verdict", "worse"}});
  EXPECT_GT(json({"awake", "asleep"})["after"]["unexplained_ns"], 290'000'000);
  EXPECT_EQ(mutrace({"diff", "awake", "asleep", "--fail-if-worse"}).status, 3);
  EXPECT_EQ(mutrace({"diff", "asleep", "awake", "--fail-if-worse"}).status, 0);
  EXPECT_THAT(text({"asleep", "awake"}),
              AllOf(ContainsRegex("Better.*sleep that may be one.*Of that, not explained 300 ms 0"),
                    Not(HasSubstr("The work done"))));
}

TEST_F(Diff, TheHeadlineHasTheFiguresOfTheTable) {
  make("before", 1, {{"uncounted", {}, 0, 2000}, {"minor", {}, 0, 20, "", 100}});
  make("after", 1, {{"uncounted", {}, 0, 220}, {"minor", {}, 0, 20, "", 100'000}});
  amend("after", "/locks/0/wait_estimated", true);
  EXPECT_THAT(text(), ContainsRegex("fell from ~2.02 s/s to ~240 ms/s \\(-88%\\).*"
                                    "Waiting in each second ~2.02 s/s ~240 ms/s -88%"));
}

TEST_F(Diff, WhatLiesWithinTheNoiseSaysSoAndASpreadHasItsUnit) {
  const auto side = [&](const std::string& name, const std::vector<std::uint64_t>& waits_ms) {
    Command files;
    for (const std::uint64_t wait_ms : waits_ms)
      make(files.emplace_back(name + std::to_string(files.size())), 1,
           {{"lock", {}, 0, wait_ms, name}});
    return files;
  };
  const Command noisy =
      side("early", {100, 300, 200}) + Command{"vs"} + side("late", {60, 130, 210});
  EXPECT_THAT(text(noisy + Command{"--all"}),
              AllOf(HasSubstr("lock within noise before 200 ms/s 100 ms to 300 ms/s"),
                    Not(HasSubstr("same -")),
                    ContainsRegex("Noise.*held by early [^ ]* 200 ms 0 -100% (beyond|within)"),
                    ContainsRegex("held by late [^ ]* 0 133 ms from 0 (beyond|within)")));
}

TEST_F(Diff, SaysWhatIsWrongWithItsArguments) {
  for (const auto& [arguments, message] : std::map<Command, std::string>{
           {{"a", "b", "c"}, "the word vs"},
           {{"a", "b", "vs"}, "the word vs"},
           {{"a", "b", "--before-work=1"}, "go together"},
           {{"a", "b", "--before-work=1,000", "--after-work=1"}, "whole numbers from 1"},
           {{"a", "b", "--before-work=1,2", "--after-work=1"}, "2 counts for 1 run"}}) {
    const Outcome outcome = mutrace(Command{"diff"} + arguments);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Diff, ShardingDoesNotFailABuildThoughItMakesNewLocks) {
  make("before", 1, {{"table", {}, 0, 900}});
  make("after", 1, {{"table[0]", {}, 0, 100}, {"table[1]", {}, 0, 100}});
  EXPECT_EQ(mutrace({"diff", "before", "after", "--fail-if-worse"}).status, 0);
  EXPECT_EQ(mutrace({"diff", "after", "before", "--fail-if-worse"}).status, 3);
}

TEST_F(Diff, AFilterDoesNotTakeALineThatMovedForWaitingThatWent) {
  make("before", 1, {{"open a.cpp:19", {"open"}, 19, 100, "get"}, {"other", {}, 0, 5}});
  make("after", 1, {{"open a.cpp:21", {"open"}, 21, 400, "get"}, {"other", {}, 0, 5}});
  EXPECT_THAT(verdicts({"before", "after", "--lock=a.cpp:19"}),
              ElementsAre("worse:open a.cpp:19>open a.cpp:21"));
  make("after", 1, {{"open a.cpp:21", {"open"}, 21, 400, "put"}});
  EXPECT_THAT(mutrace({"diff", "before", "after", "--function=get"}).err,
              HasSubstr("match no waiting after"));
  EXPECT_EQ(json({"before", "after"})["changes"][0]["paired_by"], "guess");
}

TEST_F(Diff, RefusesAFilterThatOneSideMayOnlyHaveNoNameFor) {
  make("before", 1, {{"lock", {}, 0, 100, "get"}});
  make("after", 1, {{"lock", {}, 0, 400}});
  amend("before", "/stacks/1/0", {{"function", "get"}, {"file", "a.cpp"}, {"line", 19}});
  const auto expect_refused = [&](const std::string& filter) {
    const Outcome outcome = mutrace({"diff", "before", "after", "--function", filter});
    EXPECT_EQ(outcome.status, 1) << filter;
    EXPECT_THAT(outcome.err, HasSubstr("where " + filter + " may have another name or place"));
  };
  expect_refused("a.cpp:19");
  amend("after", "/modules/0", {{"path", "/server"}, {"is_program", true}, {"symbols", "none"}});
  expect_refused("get");
}

TEST_F(Diff, WorkInsideAHoldHasNotGoneWhereItMayOnlyHaveLostItsName) {
  const auto make_side = [&](const std::string& file, const std::string& function) {
    make(file, 1, {{"lock", {}, 0, 500, "store"}});
    amend(file, "/stacks/3",
          {{{"function", function}, {"module", "/server"}, {"offset", 4096}},
           {{"function", "store"}}});
    amend(file, "/locks/0/inside_samples", 500);
    amend(file, "/locks/0/inside/0",
          {{"stack", 3}, {"activity", "running"}, {"wait_ns", 500'000'000}});
  };
  make_side("before", "compress");
  make_side("after", "encrypt");
  EXPECT_THAT(text(), ContainsRegex("lock: [^:]*compress[^:]* ~500 ms 0"));
  make_side("after", "");
  EXPECT_THAT(text(), Not(HasSubstr("compress")));
}

TEST_F(Diff, NamesTheCallSitesThatChanged) {
  make("before", 1, {{"lock", {}, 0, 100, "old_user"}});
  make("after", 1, {{"lock", {}, 0, 300, "new_user"}});
  EXPECT_THAT(
      text(),
      ContainsRegex(
          "lock: held by new_user [^ ]* 0 300 ms .* held by old_user [^ ]* 100 ms 0 -100%"));
  expect_figures(json({"before", "after"})["changes"][0]["sites"][0],
                 {{"role", "holder"},
                  {"function", "new_user"},
                  {"cost_before_ns", 0},
                  {"cost_after_ns", 300'000'000}});
}

TEST_F(Diff, PairsTheLocksOfOneStrippedProgramByOffsetsAndOfAnotherByAGuess) {
  SKIP_WITHOUT("gcc");
  write("three.c",
        "#include <pthread.h>\n#include <stdlib.h>\n"
        "#define USE(n) if (times[n] != '0') { pthread_mutex_t* m = malloc(sizeof *m); "
        "pthread_mutex_init(m, 0); "
        "for (int i = '0'; i < times[n]; ++i) pthread_mutex_lock(m), pthread_mutex_unlock(m); }\n"
        "int main(int, char** argv) { const char* times = argv[1]; USE(0) USE(1) USE(2) }");
  ASSERT_EQ(
      native(
          {"sh", "-ec",
           "gcc -std=c2x -s -Wl,--build-id three.c -o one; gcc -std=c2x -O1 -s three.c -o other"})
          .status,
      0);
  save("before", {"./one", "120"});
  save("after", {"./one", "034"});
  const auto pairs = [&](const std::string& after) {
    std::vector<std::string> all;
    const Json diff = json({"before", after});
    const auto count = [](const Json& side) {
      return side.is_null() ? "-" : side["acquired"].dump();
    };
    for (const Json& change : diff["changes"])
      all.push_back(count(change["before"]) + count(change["after"]) + change["paired_by"].dump());
    return all;
  };
  EXPECT_THAT(pairs("after"), UnorderedElementsAre("1-null", "23\"offset\"", "-4null"));
  save("rebuilt", {"./other", "120"});
  EXPECT_THAT(pairs("rebuilt"), UnorderedElementsAre("11\"guess\"", "22\"guess\""));
}

TEST_F(Diff, ALockThatGotWorseFailsABuildThoughTheTotalFell) {
  make("before", 1, {{"cured", {}, 0, 500}, {"sick", {}, 0, 10}});
  make("after", 2, {{"cured", {}, 0, 0}, {"sick", {}, 0, 120}});
  for (const auto& [limit, status] :
       std::map<std::string, int>{{"4%", 3}, {"6%", 0}, {"90ms", 3}, {"110ms", 0}}) {
    EXPECT_EQ(mutrace({"diff", "before", "after", "--threshold", limit}).status, status) << limit;
  }
  EXPECT_THAT(mutrace({"diff", "before", "after", "--threshold=4%"}).err,
              HasSubstr("the waiting for sick grew by 100 ms"));
  EXPECT_EQ(mutrace({"diff", "before", "after", "--threshold=4%", "--lock=cured"}).status, 0);
  EXPECT_EQ(mutrace({"diff", "before", "before", "--threshold=0"}).status, 0);
}

TEST_F(Diff, MatchesUnnamedLocksWhateverTheirLinesAndRanks) {
  make("before", 1,
       {{"second", {"Db::Db()"}, 11, 900},
        {"first", {"Db::Db()"}, 10, 100},
        {"in", {"Queue::Queue()", "input()"}, 5, 50},
        {"out", {"Queue::Queue()", "output()"}, 5, 10},
        {"moved", {"Cache::Cache()", "main"}, 7, 0}});
  make("after", 1,
       {{"1st", {"Db::Db(int)"}, 11, 800},
        {"2nd", {"Db::Db(int)"}, 12, 100},
        {"OUT", {"Queue::Queue()", "output()"}, 9, 50},
        {"deeper", {"Cache::Cache()", "start()", "main"}, 7, 0}});
  EXPECT_THAT(verdicts(),
              UnorderedElementsAre("worse:first>1st", "worse:out>OUT", "better:second>2nd",
                                   "went:in>", "same:moved>deeper"));
  EXPECT_EQ(json({"before", "after"})["changes"][0]["paired_by"], "guess");
  EXPECT_THAT(text(), AllOf(HasSubstr("2nd ? better"), HasSubstr("paired by a guess"),
                            HasSubstr("OUT worse")));
}

TEST_F(Diff, MatchesLocksWhoseInitsWereSwappedOrBecameTailCallsByTheirUsers) {
  make("before", 1,
       {{"a", {"setup"}, 1, 500, "push"},
        {"b", {"setup"}, 2, 0},
        {"c", {"queue_init", "main"}, 5, 100, "pop"}});
  make("after", 1,
       {{"A", {"setup"}, 2, 500, "push"}, {"B", {"setup"}, 1, 0}, {"C", {"main"}, 9, 100, "pop"}});
  EXPECT_THAT(verdicts(), ElementsAre("same:a>A", "same:b>B", "same:c>C"));
  EXPECT_THAT(text(), Not(HasSubstr("guess")));
}

TEST_F(Diff, MatchesEveryLockOfAProgramRebuiltWithOtherFlags) {
  save("before", {program("names_gcc"), "stack_of_a_wait"});
  save("after", {program("names_gcc_debug"), "stack_of_a_wait"});
  EXPECT_THAT(
      verdicts(),
      ::testing::AllOf(Not(IsEmpty()), ::testing::Each(ContainsRegex("^(same|worse|better):"))));
}

TEST_F(Diff, FindsTheTutorialsFix) {
  stored("shop", "slow");
  stored("shop_fixed", "after");
  EXPECT_THAT(
      text({"slow", "after"}),
      ContainsRegex(
          "Better, unless it is noise: .*price_list.guard better .*held by PriceList::refresh"));
  std::filesystem::copy_file(kSample, path("before"));
  EXPECT_THAT(verdicts(), ::testing::UnorderedElementsAre(
                              "better:price_list.guard>price_list.guard",
                              HasSubstr(":Cart::add shop.cpp:45>Cart::add shop.cpp:47")));
}

}  // namespace
}  // namespace mutrace::test
