// Recording a stripped program, and adding its symbols afterwards.

#include <regex>
#include <set>

#include "tests/end_to_end/misleading.hpp"

namespace mutrace::test {
namespace {

using ::testing::AllOf;

const Command kAll{"./prog", "static", "twins", "tail", "shards", "queues", "futex"};

std::string first_in(const std::string& text, const std::string& pattern) {
  std::smatch match;
  if (!std::regex_search(text, match, std::regex(pattern)))
    throw std::runtime_error("no " + pattern + " in " + text);
  return match[1];
}

/// All that names give a profile, and none of its times.
std::set<std::string> names_in(const Profiled& run) {
  std::set<std::string> names;
  const auto stack = [&](const Json& number) {
    std::string text;
    for (const Json& frame : run.profile["stacks"][number.get<std::size_t>()])
      text += frame["function"].dump() + frame["file"].dump() + frame["line"].dump();
    return text;
  };
  for (const Json& lock : run.profile["locks"]) {
    const std::string row = lock["name"].dump() + lock["kind"].dump() + lock["instances"].dump();
    names.insert(row + stack(lock["origin"]));
    for (const Json& waiter : lock["waiters"])
      names.insert(row + " waiter " + stack(waiter["stack"]));
    for (const Json& holder : lock["holders"])
      names.insert(row + " holder " + stack(holder["stack"]));
    for (const Json& member : lock.value("members", Json::array()))
      names.insert(row + member["name"].dump());
  }
  return names;
}

/// `./prog` is stripped, and `debug/deep` has its debug file.
class SymbolsLater : public Misleading {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("g++");
    SKIP_WITHOUT("objcopy");
    compile("g++");
    link();
    shell("mkdir -p debug/deep; objcopy --only-keep-debug prog debug/deep/any.name; strip prog");
  }
};

TEST_F(SymbolsLater, GiveTheReportOfARunThatHadThemThoughTheProgramIsGone) {
  const Profiled with = save("with", kAll, {{"MUTRACE_DEBUG_DIR", "debug"}});
  const Profiled without = save("p", kAll);
  EXPECT_THAT(without.profile.dump(), Not(HasSubstr("misleading.cpp")));
  shell("rm prog");
  const Profiled later = reported({"p", "--debug-dir=debug", "--save=kept"});
  EXPECT_EQ(names_in(later), names_in(with));
  EXPECT_EQ(later.lock("page_latch")["kind"], "futex_lock");
  EXPECT_EQ(later.lock("inbox")["wait_ns"],
            reported({"p", "--lock=" + later.lock("inbox")["address"].get<std::string>()})
                .profile["wait_ns"]);
  EXPECT_THAT(on_one_line(mutrace({"report", "kept", "--all"}).out),
              AllOf(HasSubstr("Long holds: Queue::push " + at("push")), Not(HasSubstr("prog+0x"))));
  EXPECT_EQ(names_in(reported({"kept"})), names_in(with));

  const Json diff =
      Json::parse(mutrace({"diff", "p", "with", "--debug-dir=debug", "--format=json"}).out);
  EXPECT_EQ(diff["changes"].size(), with.profile["locks"].size());
  for (const Json& change : diff["changes"])
    EXPECT_EQ(change["before"]["name"], change["after"]["name"]);
}

TEST_F(SymbolsLater, AreGainedByAProfileOfTheFirstVersion) {
  Json old = save("p", {"./prog", "static"}).profile;
  old["version"] = 1;
  Json& lock = old["locks"][0];
  for (const char* const key : {"static_place", "taken_at"}) lock.erase(key);
  lock["named_by"] = "origin";
  for (Json& module : old["modules"]) module.erase("is_program");
  write("p", old.dump());
  EXPECT_THAT(on_one_line(mutrace({"report", "p", "--debug-dir=debug"}).out),
              AllOf(HasSubstr("#1 store::aisle.bins[2].guard"),
                    HasSubstr("store::refill " + at("refill"))));
}

TEST_F(SymbolsLater, OfAnotherBuildAreNotTakenAndOneNoteSaysWhatIsWanted) {
  const std::string id = save("p", {"./prog", "static", "tail"}).profile["modules"][0]["build_id"];
  EXPECT_THAT(
      mutrace({"report", "p"}).out,
      ContainsRegex("\nNo debug symbols for prog: [^\n]*--debug-dir[^\n]*\n([^\n]*\n)?--all "));
  const std::string text = on_one_line(mutrace({"report", "p", "--all"}).out);
  EXPECT_EQ(occurrences(text, "No debug symbols"), 1);
  EXPECT_THAT(text, AllOf(HasSubstr(path("prog") + ", build id " + id),
                          HasSubstr("mutrace report FILE --debug-dir=DIR")));
  shell("mkdir other; g++ misleading*.o -o other/prog -Wl,--build-id=uuid");
  EXPECT_THAT(
      on_one_line(mutrace({"report", "p", "--debug-dir=other"}).out),
      AllOf(HasSubstr("no file with them and the right build id"), Not(HasSubstr("refill"))));
  EXPECT_THAT(mutrace({"report", "p", "--debug-dir=absent"}).err,
              HasSubstr("absent: No such file"));
}

TEST_F(SymbolsLater, WithoutThemAStaticLockGoesByItsPlaceAndAWrapperIsPassedOver) {
  const Profiled run = profile({"./prog", "twins"});
  const std::string symbols = native({"nm", "debug/deep/any.name"}).out;
  EXPECT_EQ(run.lock("prog+0x" + first_in(symbols, "0*([0-9a-f]+) . inbox\n"))["contended"], 1);
  const std::string place = first_in(text_of({"queues"}), "Waited in 100% \\? prog\\+(0x\\w+)");
  EXPECT_THAT(native({"addr2line", "-e", "debug/deep/any.name", place}).out, HasSubstr(at("push")));
}

TEST_F(SymbolsLater, WithoutThemAFrameHasTheExportedFunctionAroundItAndNoOther) {
  link("-s -Wl,--export-dynamic-symbol=_ZN5Inbox5drainEPFvvE");
  const Profiled run = profile({"./prog", "twins"});
  std::multiset<std::string> takers;
  for (const Json& lock : run.profile["locks"])
    takers.insert(run.profile["stacks"][lock["waiters"][0]["stack"].get<int>()][0]["function"]);
  EXPECT_THAT(takers, ::testing::ElementsAre("", StartsWith("Inbox::drain")));
}

TEST_F(SymbolsLater, WhatTheReportPrintsCanBeGivenBack) {
  save("p", {"./prog", "shards"});
  const std::string text = on_one_line(mutrace({"report", "p", "--all"}).out);
  const std::string waiter = first_in(text, "Waited in 100% \\? (prog\\+0x\\w+)");
  for (const std::string& flag :
       {"--function=" + waiter, "--function=" + waiter.substr(0, waiter.size() - 1) + "*",
        "--lock=" + first_in(text, "hottest of the 8 .*? at (0x\\w+)"),
        "--lock=" + first_in(text, "#1 (.*?): mutex")}) {
    EXPECT_GT(reported({"p", flag}).profile["wait_ns"], 0) << flag;
  }
  EXPECT_THAT(on_one_line(mutrace({"report", "p", "--wrappers=" + waiter}).out),
              AllOf(HasSubstr("Waited in"),
                    Not(ContainsRegex("Waited in [0-9]+% \\? prog\\" + waiter.substr(4)))));
}

}  // namespace
}  // namespace mutrace::test
