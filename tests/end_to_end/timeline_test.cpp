#include <csignal>
#include <set>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

struct Trace {
  Json json;

  [[nodiscard]] std::vector<Json> events(const std::string& phase,
                                         const std::string& name = "") const {
    std::vector<Json> found;
    for (const Json& event : json.at("traceEvents")) {
      if (event["ph"] == phase && event["name"].get<std::string>().find(name) != std::string::npos)
        found.push_back(event);
    }
    return found;
  }

  [[nodiscard]] std::string track_of(const Json& event) const {
    for (const Json& track : events("M", "thread_name")) {
      if (track["tid"] == event["tid"]) return track["args"]["name"];
    }
    return "";
  }
};

/// What Perfetto's FlowTracker ties an arrow's end to: the last event on its track up to that time.
Json anchor_of(const Trace& trace, const Json& end) {
  Json last{{"ts", 0}};
  for (const Json& event : trace.json["traceEvents"]) {
    if ((event["ph"] == "X" || event["ph"] == "i") && event["tid"] == end["tid"] &&
        event["ts"] <= end["ts"] && event["ts"] >= last["ts"])
      last = event;
  }
  return last;
}

double start_of(const Json& event) { return event["ts"]; }
double end_of(const Json& event) { return start_of(event) + event["dur"].get<double>(); }

class Timelines : public EndToEnd {
 protected:
  Trace read(const std::string& name) { return {Json::parse(read_file(path(name)))}; }
  Trace record(const Command& scenario, const Command& options = {}) {
    run_ = mutrace(Command{"--timeline=t.json"} + options + Command{program("stepped")} + scenario);
    return read("t.json");
  }

  Outcome run_;
};

TEST_F(Timelines, AWaitAndItsHoldAreOnNamedTracksOnTheMonotonicClockWithAnArrow) {
  const Trace trace = record({"timeline"});
  const Json wait = trace.events("X", "wait: early_mutex").at(0);
  const Json hold = trace.events("X", "hold: early_mutex").at(0);
  EXPECT_EQ(trace.events("X", "early_mutex").size(), 2);
  EXPECT_EQ(trace.track_of(wait), "victim");
  EXPECT_EQ(trace.track_of(hold), "the holder");
  EXPECT_THAT(hold["args"]["stack"], StartsWith("culprit stepped.cpp"));
  constexpr double kDriftUs = 200;
  const Json from = trace.events("s").at(0);
  const Json to = trace.events("f").at(0);
  const std::vector<double> in_order{run_.told("before") / 1e3 - kDriftUs,
                                     start_of(hold),
                                     start_of(wait),
                                     start_of(wait) + 19'900,
                                     start_of(from),
                                     end_of(hold),
                                     start_of(to),
                                     end_of(wait),
                                     run_.told("after") / 1e3 + kDriftUs};
  EXPECT_TRUE(std::ranges::is_sorted(in_order)) << Json(in_order);
  expect_figures(from, {{"tid", hold["tid"]}, {"id", to["id"]}});
  EXPECT_EQ(to["tid"], wait["tid"]);
}

TEST_F(Timelines, EachArrowGoesFromAReleaseToTheWaiterThatItLetIn) {
  const Trace trace = record({"convoy"});
  const std::vector<Json> sources = trace.events("s");
  const std::vector<Json> targets = trace.events("f");
  ASSERT_EQ(sources.size(), 8);
  std::set<double> releases;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Json from = anchor_of(trace, sources[i]);
    const Json to = anchor_of(trace, targets.at(i));
    ASSERT_THAT(to["name"], StartsWith("gets "));
    const std::string lock = to["name"].get<std::string>().substr(5);
    EXPECT_EQ(from["name"], "releases " + lock);
    EXPECT_LE(from["ts"], to["ts"]) << "Perfetto would turn it round";
    EXPECT_TRUE(releases.insert(start_of(from)).second);
    for (const Json& hold : trace.events("X", "hold: " + lock))
      EXPECT_FALSE(end_of(hold) > start_of(from) + 0.01 && end_of(hold) < start_of(to));
  }
}

TEST_F(Timelines, AHoldThatWasNotTimedStartsWithItsFirstWaiterAndIsMarked) {
  const Trace trace = record({"timeline"});
  std::set<double> arrivals;
  for (const Json& wait : trace.events("X", "wait: late_mutex")) arrivals.insert(start_of(wait));
  EXPECT_EQ(trace.events("X", "hold: late_mutex").size(), 5);
  const std::vector<Json> untimed = trace.events("X", "hold: late_mutex (start unknown)");
  ASSERT_THAT(untimed, Not(IsEmpty()));
  for (const Json& hold : untimed) {
    EXPECT_TRUE(arrivals.contains(start_of(hold)));
    EXPECT_EQ(hold["args"]["start_unknown"], true);
  }
}

TEST_F(Timelines, HoldsThatDoNotNestGetTracksOfTheirOwn) {
  const Trace trace = record({"hand_over_hand"});
  const std::vector<Json> holds = trace.events("X", "hold: ");
  ASSERT_EQ(holds.size(), 2);
  EXPECT_THAT(trace.track_of(holds[1]),
              HasSubstr("overlapping holds of " + holds[0]["tid"].dump()));
}

TEST_F(Timelines, TheRingsKeepTheLatestEventsThroughAKillAndCountTheRest) {
  const Trace trace =
      record({"waits_then_signal", "50", std::to_string(SIGKILL)}, {"--timeline-events=8"});
  EXPECT_EQ(run_.status, -SIGKILL);
  // The holder has one ring, and its victims hand on another.
  EXPECT_EQ(trace.events("X").size(), 16);
  EXPECT_EQ(trace.json["otherData"]["overwritten"], 2 * 51 - 16);
  EXPECT_EQ(trace.events("X", "late_mutex").size(), 2);
  EXPECT_THAT(on_one_line(run_.err), HasSubstr("Overwritten: 86 older events"));
}

TEST_F(Timelines, ShortWaitsAreLeftOutOnRequest) {
  EXPECT_THAT(record({"two_victims"}, {"--timeline-min=1h"}).events("X"), IsEmpty());
  EXPECT_THAT(run_.err, HasSubstr("#1 "));
}

TEST_F(Timelines, RingsThatDoNotFitCostNoFigures) {
  const Trace trace =
      record({"two_victims"}, {"--timeline-events=1000000", "--max-memory=4M", "--save=p"});
  EXPECT_EQ(trace.json["otherData"]["lost"], 6);
  expect_figures(reported({"p"}).lock("early_mutex"), {{"locked", 4}, {"contended", 2}});
}

TEST_F(Timelines, ADeadlockTriggersADumpAndCanBeDumpedFromOutside) {
  const auto child = start_stepped(
      {"deadlock"}, {{"MUTRACE_TIMELINE", "t.json"}, {"MUTRACE_TIMELINE_TRIGGER", "200ms"}});
  const std::string pid = std::to_string(child->pid());
  await("the dump", [&] { return !files("t.spike-" + pid + "-1.json").empty(); });
  EXPECT_GE(
      read("t.spike-" + pid + "-1.json").events("X", "wait: early_mutex (still open)").at(0)["dur"],
      200'000);
  EXPECT_EQ(mutrace({"report", "--pid", pid, "--timeline=now.json"}).status, 0);
  EXPECT_EQ(read("now.json").events("X", "(still open)").size(), 4);
  EXPECT_EQ(read("now.json").events("s").size(), 2);
}

TEST_F(Timelines, AFinishedWaitTriggersADumpOnlyIfItWasLongEnough) {
  record({"two_victims"}, {"--timeline-trigger=1h"});
  EXPECT_THAT(files("t.spike"), IsEmpty());
  record({"two_victims"}, {"--timeline-trigger=25ms"});
  EXPECT_THAT(files("t.spike"), Not(IsEmpty()));
  EXPECT_THAT(run_.err, HasSubstr("a wait passed 25ms"));
}

TEST_F(Timelines, ASavedProfileHasItsTimelineOrSaysThatThereIsNone) {
  record({"two_victims"}, {"--save=p"});
  EXPECT_EQ(mutrace({"report", "p", "--format=timeline"}).out, read_file(path("t.json")));
  mutrace({"report", "p", "--thread=reader", "--timeline=part"});
  EXPECT_EQ(read("part").events("X").size(), 2);
  EXPECT_THAT(mutrace({"report", kSample, "--format=timeline"}).err, HasSubstr("has no timeline"));
}

}  // namespace
}  // namespace mutrace::test
