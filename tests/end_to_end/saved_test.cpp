// Saving a profile, and `mutrace report FILE`.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;
using Saved = EndToEnd;

TEST_F(Saved, BesideTheReportGivesThatReportAgainWithoutTheProgram) {
  fs::copy_file(program("blame"), path("gone"));
  const Outcome run = mutrace({"--save=p.json", "./gone", "chain"});
  fs::remove(path("gone"));
  EXPECT_THAT(run.err, HasSubstr("The root of the chain"));
  EXPECT_EQ(mutrace({"report", "p.json"}).out, run.err);
}

TEST_F(Saved, ProfilesOfEveryKindAreWrittenBackByteForByteAndFitTheSchema) {
  const std::vector<Command> runs{{program("counts"), "other_primitives"},
                                  {program("counts"), "misuse"},
                                  {program("counts"), "sleeping_on_a_condition"},
                                  {program("other_locks"), "stream"},
                                  {program("other_locks"), "call_once"},
                                  {program("other_locks"), "own_futex"},
                                  {program("sleep"), "semaphore_lock"},
                                  {program("sleep"), "gate"},
                                  {program("sleep"), "puzzling"},
                                  {program("blame"), "chain"},
                                  {program("blame"), "shards", "1"},
                                  {program("blame"), "try_loop"},
                                  {program("blame"), "crossed_locks"},
                                  {program("blame"), "long_writer"},
                                  {program("blame"), "holder_that_outlasts_a_timeout"}};
  Command names{kSample};
  for (const Command& run : runs) {
    names.push_back(run[1]);
    save(run[1], run, {{"MUTRACE_TIMELINE_MIN", "0"}, {"MUTRACE_WRAPPERS", "none"}});
    EXPECT_EQ(reported({run[1]}).out, read_file(path(run[1]))) << run[1];
  }
  write("merged", reported(names + Command{"--thread=*"}).out);
  write("compact", reported({"merged", "--compact"}).out);
  EXPECT_EQ(reported({"compact"}).out, reported({"merged"}).out);

  if (native({kPython, "-c", "import jsonschema"}).status != 0)
    GTEST_SKIP() << "python3-jsonschema is not installed";
  const Command validate{kPython, kSource + "/tests/readers/validate.py",
                         kSource + "/docs/profile.schema.json"};
  const Outcome outcome = native(validate + names + Command{"merged", "compact"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const char* const patch : {R"([{"op":"replace","path":"/locks/0/locked","value":-1}])",
                                  R"([{"op":"add","path":"/locks/0/new","value":1}])"}) {
    write("wrong", Json::parse(read_file(kSample)).patch(Json::parse(patch)).dump());
    EXPECT_NE(native(validate + Command{"wrong"}).status, 0) << patch;
  }
}

TEST_F(Saved, TheSampleOfVersionOneOpensWhole) {
  const Json sample = Json::parse(read_file(kSample));
  for (const Json& change : Json::diff(sample, reported({kSample}).profile))
    EXPECT_EQ(change["op"], "add") << change;
  for (const std::string format : {"text", "classic", "folded", "html"}) {
    EXPECT_THAT(mutrace({"report", kSample, "--format", format}).out, HasSubstr("PriceList::"))
        << format;
  }
}

TEST_F(Saved, TakesFiltersAndOrdersBeforeOrAfterTheFile) {
  EXPECT_THAT(mutrace({"--max=1", "report", kSample, "--mutex-order=nsec-locked-avg"}).out,
              ContainsRegex("1  price_list.guard.*and 1 more row"));
  EXPECT_THAT(mutrace({"report", "--contended-min=1", kSample}).out,
              HasSubstr("hidden by filters"));
  EXPECT_THAT(mutrace({"report", "--locked-min=999999", "--format=folded", kSample}).out,
              IsEmpty());
  EXPECT_THAT(mutrace({"report", "--wrappers=Cart::add", "--max=2", kSample}).out,
              HasSubstr("2  handle_request shop.cpp"));
}

TEST_F(Saved, NarrowsToALock) {
  const Profiled whole = save("p", {program("stepped"), "two_victims"});
  for (const std::string pattern : {"late_mutex", "late", "l*x"}) {
    const Profiled part = reported({"p", "--lock", pattern});
    ASSERT_EQ(part.own_locks().size(), 1);
    EXPECT_EQ(part.profile["wait_ns"], whole.lock("late_mutex")["wait_ns"]);
    EXPECT_EQ(total_of(part.profile["threads"], "wait_ns"), part.profile["wait_ns"]);
  }
  const Outcome misspelt = mutrace({"report", "p", "--lock=lte"});
  EXPECT_EQ(misspelt.status, 1);
  EXPECT_THAT(misspelt.err, HasSubstr("no lock matches --lock=lte"));
}

TEST_F(Saved, NarrowsToAThread) {
  const Profiled whole = save("p", {program("stepped"), "two_victims"});
  for (const Json& thread : whole.profile["threads"]) {
    const Profiled part = reported({"p", "--thread", thread["tid"].dump()});
    EXPECT_THAT(part.profile["wait_ns"], IsWithin(0.001, thread["wait_ns"].get<double>()));
    EXPECT_EQ(part.profile["waited_wall_ns"], part.profile["wait_ns"]);
  }
  const Profiled writers = reported({"p", "--thread=writer"});
  expect_figures(writers.lock("early_mutex"), {{"contended", 1}, {"locked", 4}});
  EXPECT_EQ(writers.profile["threads"].size(), 2);
  EXPECT_EQ(reported({"p", "--thread=reader"}).own_locks().size(), 1);
  EXPECT_THAT(on_one_line(mutrace({"report", kSample, "--thread=worker"}).out),
              HasSubstr("100% of their waiting is missing"));
}

TEST_F(Saved, NarrowsToAFunctionThatHeldOrWaited) {
  const Profiled whole = save("p", {program("blame"), "two_holders"});
  const Profiled minor = reported({"p", "--function=minor_holder"});
  EXPECT_EQ(minor.profile["wait_ns"], whole.blame(whole.lock("the_mutex"), "minor_holder"));
  EXPECT_EQ(minor.blame(minor.lock("the_mutex"), "major_holder"), 0);
  EXPECT_EQ(reported({"p", "--function=victim"}).profile["wait_ns"], whole.profile["wait_ns"]);
  EXPECT_THAT(mutrace({"report", "p", "--function=nobody"}).out, HasSubstr("No waiting matches"));
}

TEST_F(Saved, MergesTheProfilesOfWorkers) {
  mutrace({"--save=w.%p", program("stepped"), "workers"});
  Command names;
  Json parts;
  for (const fs::path& file : files("w.")) {
    names.push_back(file);
    parts.push_back(Json::parse(read_file(file)));
  }
  ASSERT_EQ(names.size(), 3);
  const Profiled merged = reported(names);
  expect_figures(
      merged.profile,
      {{"processes", 3}, {"wait_ns", total_of(parts, "wait_ns")}, {"waited_wall_estimated", true}});
  ASSERT_EQ(merged.own_locks().size(), 2);
  for (const Json& lock : merged.own_locks()) {
    expect_figures(lock, {{"instances", 3}, {"locked", 6}, {"contended", 3}});
    EXPECT_EQ(lock["waiters"].size(), 1);
    std::uint64_t charted = 0;
    for (const Json& step : lock["over_time"]) charted += step[1].get<std::uint64_t>();
    EXPECT_THAT(charted, IsWithin(0.001, lock["wait_ns"].get<double>()));
  }
  EXPECT_LE(merged.profile["runtime_ns"], total_of(parts, "runtime_ns"));
}

TEST_F(Saved, WaitingOverTimeAddsUpThroughManyMergesOfTheLogs) {
  const Profiled run = profile({program("stepped"), "waits_then_signal", "700"});
  const Json& lock = run.lock("early_mutex");
  std::uint64_t charted = 0;
  for (const Json& step : lock["over_time"]) {
    charted += step[1].get<std::uint64_t>();
    EXPECT_LE(step[1].get<double>(), 1.001 * run.profile["step_ns"].get<double>());
  }
  EXPECT_THAT(charted, IsWithin(0.001, lock["wait_ns"].get<double>()));
  EXPECT_GE(run.lock("late_mutex")["over_time"][0][0], lock["over_time"].back()[0]);
}

TEST_F(Saved, WorkersDoNotOverwriteEachOtherInAFormatThatNamesNoProcess) {
  for (int run = 0; run < 2; ++run) {
    for (const fs::path& file : files("out.")) fs::remove(file);
    mutrace({"--format=folded", "-o", "out", program("stepped"), "workers"});
    EXPECT_EQ(files("out").size(), 3);
  }
}

TEST_F(Saved, AThresholdSetsItsOwnStatus) {
  for (const auto& [limit, status] : std::map<std::string, int>{
           {"3s", 3}, {"3.4s", 0}, {"300%", 3}, {"320%", 0}, {"0", 3}, {"5", 2}, {"%", 2}}) {
    const Outcome outcome = mutrace({"report", kSample, "--threshold", limit});
    EXPECT_EQ(outcome.status, status) << limit;
    EXPECT_EQ(outcome.out.empty(), status == 2);
  }
  EXPECT_EQ(mutrace({"report", kSample, "--threshold=0", "--lock=Cart"}).status, 0);
}

TEST_F(Saved, AFileIsWrittenWholeOrNotAtAll) {
  write("out", "as it was");
  const Outcome outcome = native(
      {"prlimit", "--fsize=1000", kCommand, "report", kSample, "--format=html", "-o", "out"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write out: File too large"));
  EXPECT_EQ(read_file(path("out")), "as it was");
  EXPECT_THAT(files(".mutrace"), IsEmpty());
  EXPECT_EQ(mutrace({"report", kSample, "-o", "/dev/full"}).status, 1);
}

TEST_F(Saved, NothingIsLostToABadPath) {
  fs::copy_file(kSample, path("p"));
  EXPECT_THAT(mutrace({"report", "p", "-o", "./p"}).err, HasSubstr("--output would write over p"));
  EXPECT_THAT(mutrace({"-o", "same", "--save=same", "true"}).err,
              HasSubstr("--save would write over same"));
  const Outcome outcome = mutrace({"--save=nowhere/p", program("stepped"), "two_victims"});
  EXPECT_THAT(outcome.err,
              ContainsRegex("cannot write .*nowhere/p: No such file.*It is in .*#1 early_mutex"));
  ASSERT_EQ(files("mutrace.stepped").size(), 1);
  EXPECT_EQ(mutrace({"report", files("mutrace.stepped")[0]}).status, 0);
}

TEST_F(Saved, ABadFileGetsItsNameTheCauseAndStatusOne) {
  write("half.json", read_file(kSample).substr(0, 3000));
  write("huge.json", "{");
  fs::resize_file(path("huge.json"), std::uint64_t{3} << 30);
  for (const auto& [file, cause] : Variables{{"half.json", "is cut short"},
                                             {"huge.json", "is too large"},
                                             {"none", "cannot be read: No such file"},
                                             {".", "cannot be read: Is a directory"},
                                             {"/dev/zero", "is not a mutrace profile"}}) {
    for (const Command& command :
         {Command{"report", file}, {"report", kSample, file}, {"diff", kSample, file}}) {
      const Outcome outcome = mutrace(command);
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.out, IsEmpty());
      EXPECT_THAT(outcome.err,
                  ContainsRegex(std::string("^mutrace: ").append(file).append(" ").append(cause)));
    }
  }
}

TEST_F(Saved, AGzippedProfileOnThePipeGivesTheSameReport) {
  EXPECT_EQ(native({"sh", "-c", "(head -c 99 $1 | gzip; tail -c +100 $1 | gzip) | $0 report -",
                    kCommand, kSample})
                .out,
            mutrace({"report", kSample}).out);
}

TEST_F(Saved, ACommandsNameAfterTwoDashesIsAProgram) {
  write("top", "#!/bin/sh\necho the program\n");
  fs::permissions(path("top"), fs::perms::owner_all);
  EXPECT_EQ(mutrace({"--", "top"}, {{"PATH", path("")}}).out, "the program\n");
  EXPECT_THAT(mutrace({"top"}).err, HasSubstr("mutrace -- top"));
  EXPECT_THAT(mutrace({"report", "--frames=3", kSample}).err,
              HasSubstr("--frames does not apply to mutrace report"));
  EXPECT_THAT(mutrace({"diff", "--help"}).out, StartsWith("Usage: mutrace diff"));
}

}  // namespace
}  // namespace mutrace::test
