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
                                  {"locked", 1},
                                  {"contended", 1},
                                  {"hold_ns", 1},
                                  {"wait_ns", part["wait_ns"]},
                                  {"waiters", {part}},
                                  {"holders", {part}}});
      profile["stacks"].push_back(stack);
    }
    write(file, profile.dump());
  }

  /// Such as `worse:a>a`.
  std::vector<std::string> verdicts() {
    std::vector<std::string> all;
    const Json diff = Json::parse(mutrace({"diff", "--format=json", "before", "after"}).out);
    const auto name = [](const Json& side) {
      return side.is_null() ? "" : side["name"].get<std::string>();
    };
    for (const Json& change : diff["changes"])
      all.push_back(change["verdict"].get<std::string>() + ":" + name(change["before"]) + ">" +
                    name(change["after"]));
    return all;
  }
};

using ::testing::ElementsAre;

TEST_F(Diff, AllowsForTheLengthsOfTheRuns) {
  make("before", 1,
       {{"steady", {}, 0, 100}, {"cured", {}, 0, 100}, {"sick", {}, 0, 10}, {"old", {}, 0, 5}});
  make("after", 10,
       {{"steady", {}, 0, 1020}, {"cured", {}, 0, 200}, {"sick", {}, 0, 400}, {"new", {}, 0, 5}});
  EXPECT_THAT(verdicts(), ElementsAre("worse:sick>sick", "appeared:>new", "better:cured>cured",
                                      "went:old>", "same:steady>steady"));
  EXPECT_THAT(
      on_one_line(mutrace({"diff", "before", "after"}).out),
      ContainsRegex(
          "fell: from 215 ms/s to 16[23] ms/s.*Worse .* sick 10 ms/s 40 ms/s \\+300%.*Appeared .* "
          "new .*Better .* cured 100 ms/s 20 ms/s -80%.*Went .* old "));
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
  EXPECT_THAT(verdicts(), ElementsAre("worse:first>1st", "worse:out>OUT", "better:second>2nd",
                                      "went:in>", "same:moved>deeper"));
}

TEST_F(Diff, MatchesLocksWhoseInitsWereSwappedOrBecameTailCallsByTheirUsers) {
  make("before", 1,
       {{"a", {"setup"}, 1, 500, "push"},
        {"b", {"setup"}, 2, 0},
        {"c", {"queue_init", "main"}, 5, 100, "pop"}});
  make("after", 1,
       {{"A", {"setup"}, 2, 500, "push"}, {"B", {"setup"}, 1, 0}, {"C", {"main"}, 9, 100, "pop"}});
  EXPECT_THAT(verdicts(), ElementsAre("same:a>A", "same:b>B", "same:c>C"));
}

TEST_F(Diff, MatchesEveryLockOfAProgramRebuiltWithOtherFlags) {
  save("before", {program("names_gcc"), "stack_of_a_wait"});
  save("after", {program("names_gcc_debug"), "stack_of_a_wait"});
  EXPECT_THAT(
      verdicts(),
      ::testing::AllOf(Not(IsEmpty()), ::testing::Each(ContainsRegex("^(same|worse|better):"))));
}

TEST_F(Diff, FindsTheTutorialsFix) {
  SKIP_WITHOUT("g++");
  std::string source = read_file(kSource + "/docs/example/shop.cpp");
  const std::string slow = "const std::lock_guard lock(guard);\n    prices = fetch_prices();";
  write("shop.cpp", source.replace(source.find(slow), slow.size(),
                                   "Prices fresh = fetch_prices();\n\nconst std::lock_guard "
                                   "lock(guard);\nprices.swap(fresh);"));
  ASSERT_EQ(native({"g++", "-std=c++20", "-O1", "-g", "shop.cpp"}).status, 0);
  save("after", {"./a.out"});
  std::filesystem::copy_file(kSample, path("before"));
  EXPECT_THAT(verdicts(), ::testing::UnorderedElementsAre(
                              "better:price_list.guard>price_list.guard",
                              HasSubstr(":Cart::add shop.cpp:45>Cart::add shop.cpp:47")));
}

}  // namespace
}  // namespace mutrace::test
