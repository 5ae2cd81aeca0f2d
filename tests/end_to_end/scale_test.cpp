// The reporter with very many rows and stacks, and with a program that is idle.

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

using Scale = EndToEnd;

TEST_F(Scale, RowsBeyondWhatMemoryAllowsAreFoldedAndCounted) {
  const Profiled run = profile({program("large"), "many_names"}, {{"MUTRACE_COMPACT", "1"}});
  const Json& locks = run.profile["locks"];
  EXPECT_LT(locks.size(), 17'000);
  EXPECT_EQ(locks.size() - 1 + run.profile["losses"]["folded_rows"].get<std::size_t>(), 30'001);
  EXPECT_EQ(total_of(locks, "locked"), 30'002);
  EXPECT_EQ(total_of(locks, "instances"), 30'001);
  expect_figures(locks[0], {{"name", "the_mutex"}, {"contended", 1}});
  EXPECT_THAT(mutrace({"report", "profile"}).out, HasSubstr("To save memory"));
}

TEST_F(Scale, AnIntervalIsFoldedTooAndKeepsTheLockThatMatters) {
  const Child child({program("large"), "names_for_ever"}, {{"LD_PRELOAD", kLibrary}}, path(""));
  await_step();
  const Profiled interval =
      reported({"--pid", std::to_string(child.pid()), "--duration=300ms", "--compact"});
  const Json& locks = interval.profile["locks"];
  // Those that the first reading kept, and as many that have come since.
  EXPECT_LT(locks.size(), 33'000);
  EXPECT_GT(interval.profile["losses"]["folded_rows"], 0);
  EXPECT_FALSE(interval.profile["losses"].contains("damaged_records"));
  EXPECT_EQ(locks[0]["name"], "the_mutex");
}

TEST_F(Scale, StacksBeyondItKeepTheirInnermostFrames) {
  const Profiled run = profile({program("large"), "many_stacks"}, {{"MUTRACE_COMPACT", "1"}});
  EXPECT_GT(run.profile["losses"]["shortened_stacks"], 10'000);
  const Json& lock = run.lock("the_mutex");
  EXPECT_EQ(total_of(lock["waiters"], "count"), 30'000);
  for (const Json& waiter : lock["waiters"]) ASSERT_NE(waiter["stack"], 0);
}

TEST_F(Scale, AfterALongIdleTimeALongHoldAndAnUnseenWaitAreStillFound) {
  const Profiled run = until_seen({program("large"), "after_idling"}, {report_with("stdout")});
  EXPECT_THAT(run.lock("the_mutex")["hold_max_ns"],
              IsBetween(run.told("held"), run.told("at_most") + 2e6));
  EXPECT_FALSE(run.profile["losses"].contains("unwatched_ns"));
  EXPECT_LT(run.profile["sampling"]["missed_ns"], 300e6);
}

TEST_F(Scale, ASpikeFileHasABoundedNumberOfEvents) {
  profile({program("large"), "many_events"}, {{"MUTRACE_TIMELINE_TRIGGER", "50ms"},
                                              {"MUTRACE_TIMELINE_EVENTS", "100000"},
                                              {"MUTRACE_TIMELINE_MIN", "0"},
                                              {"MUTRACE_FORMAT", "json"}});
  const auto spikes = files("mutrace.spike");
  ASSERT_THAT(spikes, Not(IsEmpty()));
  for (const auto& spike : spikes) {
    using std::filesystem::perms;
    EXPECT_EQ(status(spike).permissions(), perms::owner_read | perms::owner_write);
    EXPECT_THAT(spike.filename().native(),
                ContainsRegex(R"(^mutrace\.spike-[0-9]+-[0-9]+\.[A-Za-z0-9]{6}\.json$)"));
    EXPECT_THAT(occurrences(read_file(spike), R"("ph":"X")"),
                ::testing::AllOf(::testing::Gt(0), ::testing::Le(20'000)));
  }
}

TEST_F(Scale, ACompactOrCompressedProfileIsTheSameProfile) {
  save("full", {program("blame"), "two_holders"}, {{"MUTRACE_TIMELINE_MIN", "0"}});
  const Json whole = reported({"full"}).profile;
  mutrace({"report", "full", "--compact", "--save=compact.json.gz"});
  ASSERT_EQ(native({"gunzip", "--keep", "compact.json.gz"}).status, 0);
  EXPECT_EQ(Json::parse(read_file(path("compact.json")))["version"], 2);
  EXPECT_EQ(reported({"compact.json.gz"}).profile, whole);
}

TEST_F(Scale, TheSampleOfVersionTwoOpensWhole) {
  EXPECT_EQ(reported({kSource + "/tests/samples/profile-v2.json"}).profile,
            reported({kSample}).profile);
}

TEST_F(Scale, FiguresThatContradictEachOtherOrOverflowAreRefused) {
  const auto complaint = [&](const std::string& key, std::uint64_t value, const Command& files) {
    Json changed = Json::parse(read_file(kSample));
    changed["locks"][0][key] = value;
    write("a", changed.dump());
    write("b", changed.dump());
    const Outcome outcome = mutrace(Command{"report"} + files);
    EXPECT_EQ(outcome.status, 1);
    return outcome.err;
  };
  EXPECT_THAT(complaint("waited_wall_ns", 1ULL << 62, {"a"}), HasSubstr("in a run of"));
  EXPECT_THAT(complaint("locked", 1ULL << 63, {"a", "b"}), HasSubstr("too large to add up"));
}

}  // namespace
}  // namespace mutrace::test
