// What the sampler finds reaches every output, and where it cannot look, the report says so.

#include "report/live/find_reporter.hpp"
#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

using Sampler = EndToEnd;

TEST_F(Sampler, ItsRowsAreInEveryFormat) {
  until_seen({"--timeline-min=1ms", program("other_locks"), "loader"},
             {holder_in(Activity::sleep, "loader_holder")});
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
  await_looks(find_reporter(child->pid()));
  const Profiled so_far = reported({"--pid", pid});
  EXPECT_GT(so_far.lock("stdio")["wait_ns"], 0);
  EXPECT_EQ(so_far.profile["open_waits"].size(), 1);
  await("an interval with a look in it", [&] {
    return ::testing::Value(mutrace({"top", pid, "-n1", "-i100ms"}).out,
                            ContainsRegex("stdio streams +~[0-9]+ ms +100%"));
  });
  next_step();
  end_step();
  EXPECT_EQ(child->finish().status, 0);
}

TEST_F(Sampler, AWindowHasOnlyItsOwnPartOfAWait) {
  const auto child =
      start_stepped({"stream_wait"}, {{"MUTRACE_SAVE", "saved"}, {"MUTRACE_DELAY", "1h"}});
  const std::string pid = std::to_string(child->pid());
  EXPECT_EQ(mutrace({"resume", pid}).status, 0);
  await_looks(find_reporter(child->pid()));
  EXPECT_EQ(mutrace({"pause", pid}).status, 0);
  next_step();
  end_step();
  child->finish();
  const Profiled run = reported({"saved"});
  const double window = run.profile["runtime_ns"];
  EXPECT_THAT(run.lock("stdio")["wait_ns"], IsBetween(window / 2, window));
}

TEST_F(Sampler, ALongWaitSetsOffTheTimelinesTrigger) {
  for (const std::string scenario : {"stream", "local_static"}) {
    until_seen({"--timeline=" + scenario + ".json", "--timeline-trigger=100ms",
                program("other_locks"), scenario},
               {[&](const Report&) { return !files(scenario).empty(); }});
    EXPECT_GE(files(scenario).size(), 2) << scenario;
  }
}

TEST_F(Sampler, DeadlocksThroughOtherLocksAreFound) {
  for (const char* const scenario : {"stream_deadlock", "once_deadlock"})
    EXPECT_THAT(until_seen({program("other_locks"), scenario}, {report_with("deadlock")}).err,
                HasSubstr("2 threads are in a deadlock"))
        << scenario;
}

TEST_F(Sampler, TurnedOffItIsMissedInTheFirstLines) {
  const std::string text = mutrace({"--sample-rate=0", program("other_locks"), "stream"}).err;
  EXPECT_THAT(text, ContainsRegex("\nThe sampler was turned off"));
  EXPECT_THAT(text, IsNoAllClear());
  EXPECT_THAT(mutrace({"--sample-rate=0", program("other_locks"), "local_static"}).err,
              HasSubstr("lookup_table"));
}

TEST_F(Sampler, SoIsOneThatMayNotReadTheProcess) {
  const std::string text = until_seen({"./stepped", "undumpable"}, {report_with("may not read")},
                                      unprivileged(), {}, "./mutrace")
                               .err;
  EXPECT_THAT(text, ContainsRegex("\nThe sampler may not read this process"));
  EXPECT_THAT(text, IsNoAllClear());
}

}  // namespace
}  // namespace mutrace::test
