// What the sampler finds reaches every output, and where it cannot look, the report says so.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using Sampler = EndToEnd;

TEST_F(Sampler, ItsRowsAreInEveryFormat) {
  save("saved", {program("other_locks"), "loader"}, {{"MUTRACE_TIMELINE_MIN", "1ms"}});
  for (const std::string format : {"text", "html", "folded", "timeline", "json"})
    EXPECT_THAT(mutrace({"report", "--format=" + format, "saved"}).out,
                HasSubstr("the dynamic loader"))
        << format;
  EXPECT_THAT(mutrace({"report", "--format=classic", "saved"}).out,
              HasSubstr("glibc's loader, waited for ~"));
  EXPECT_THAT(native({"sh", "-c", "$0 report --format=pprof saved | gunzip", kCommand}).out,
              HasSubstr("loader_holder"));
  save("before", {program("sleep"), "join"});
  EXPECT_THAT(mutrace({"diff", "before", "saved"}).out,
              ContainsRegex("the dynamic loader +appeared +before +-\n +after +~"));
}

TEST_F(Sampler, AWaitShowsWhileItLasts) {
  const auto child = start_stepped({"stream_wait"});
  const std::string pid = std::to_string(child->pid());
  const Profiled so_far = reported({"--pid", pid});
  EXPECT_GT(so_far.lock("stdio")["wait_ns"], 300'000'000);
  EXPECT_EQ(so_far.profile["open_waits"].size(), 1);
  EXPECT_THAT(mutrace({"top", pid, "-n1", "-i300ms"}).out,
              ContainsRegex("stdio streams +~[0-9]+ ms +100%"));
  next_step();
  end_step();
  EXPECT_EQ(child->finish().status, 0);
}

TEST_F(Sampler, AWindowHasOnlyItsOwnPartOfAWait) {
  const auto child =
      start_stepped({"stream_wait"}, {{"MUTRACE_SAVE", "saved"}, {"MUTRACE_DELAY", "1h"}});
  const std::string pid = std::to_string(child->pid());
  EXPECT_EQ(mutrace({"resume", pid}).status, 0);
  await("400 ms of the window", [&] {
    return reported({"--pid", pid}).profile["runtime_ns"] > 400'000'000;
  });
  EXPECT_EQ(mutrace({"pause", pid}).status, 0);
  next_step();
  end_step();
  child->finish();
  const Profiled run = reported({"saved"});
  EXPECT_THAT(run.lock("stdio")["wait_ns"],
              IsWithin(0.15, run.profile["runtime_ns"].get<double>()));
}

TEST_F(Sampler, ALongWaitSetsOffTheTimelinesTrigger) {
  for (const std::string scenario : {"stream", "local_static"}) {
    preloaded({program("other_locks"), scenario},
              {{"MUTRACE_TIMELINE", scenario + ".json"}, {"MUTRACE_TIMELINE_TRIGGER", "100ms"}});
    EXPECT_GE(files(scenario).size(), 2) << scenario;
  }
}

TEST_F(Sampler, DeadlocksThroughOtherLocksAreFound) {
  for (const char* const scenario : {"stream_deadlock", "once_deadlock"})
    EXPECT_THAT(preloaded({program("other_locks"), scenario}).err,
                HasSubstr("2 threads are in a deadlock"))
        << scenario;
}

TEST_F(Sampler, TurnedOffItIsMissedInTheFirstLines) {
  const std::string text = mutrace({"--sample-rate=0", program("other_locks"), "stream"}).err;
  EXPECT_THAT(text, ContainsRegex("^[^\n]*\n\nThe sampler was turned off"));
  EXPECT_THAT(text, IsNoAllClear());
  EXPECT_THAT(mutrace({"--sample-rate=0", program("other_locks"), "local_static"}).err,
              HasSubstr("lookup_table"));
}

TEST_F(Sampler, SoIsOneThatMayNotReadTheProcess) {
  const std::string text =
      native(unprivileged() + Command{"./mutrace", "./stepped", "undumpable"}).err;
  EXPECT_THAT(text, ContainsRegex("^[^\n]*\n\nThe sampler may not read this process"));
  EXPECT_THAT(text, IsNoAllClear());
}

}  // namespace
}  // namespace mutrace::test
