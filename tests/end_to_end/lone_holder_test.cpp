// A lock made of sleep gets no all-clear, whatever we know of its functions' names.

#include <deque>

#include "report/live/kept_recording.hpp"
#include "report/stages/stages.hpp"
#include "report/symbols/module_files.hpp"
#include "report/symbols/symbolizer.hpp"
#include "tests/end_to_end/verdicts.hpp"

namespace mutrace::test {
namespace {

/// As after a release of every library in which nothing is where our tables have it.
class StaleNames final : public Symbolizer {
 public:
  using Symbolizer::Symbolizer;

  std::vector<const Frame*> frames_of(std::span<const layout::Frame> stack) override {
    std::vector<const Frame*> frames = Symbolizer::frames_of(stack);
    for (const Frame*& frame : frames) {
      Frame& renamed = frames_.emplace_back(*frame);
      if (!renamed.function.empty()) renamed.function = "next::" + renamed.function;
      frame = &renamed;
    }
    return frames;
  }

 private:
  std::deque<Frame> frames_;
};

struct LockOfSleep {
  std::string library;
  std::string scenario;
  /// A thread that polls is woken by nobody.
  bool has_waker = true;
};

class LoneHolder : public EndToEndWith<LockOfSleep> {
 protected:
  void SetUp() override { SKIP_WITHOUT(program_); }

  const std::string program_ = program("lone_holder" + GetParam().library);
  const std::string scenario_ = GetParam().scenario;
};

TEST_P(LoneHolder, HasTheLinesOfBothSidesAndNoAllClearEvenWithStaleTables) {
  const Outcome run = mutrace({"--recording=kept", program_, scenario_});
  EXPECT_THAT(run.err, ContainsRegex("Verdict: (unsure|contended)"));
  EXPECT_THAT(run.err, IsNoAllClear());
  EXPECT_THAT(run.err, ContainsRegex(scenario_ + "_victim +lone_holder.cpp:|\\.\\.\\. run "));
  if (GetParam().has_waker) {
    EXPECT_THAT(run.err, ContainsRegex(scenario_ + "_owner +lone_holder.cpp:"));
  }

  Snapshot snapshot = read_kept_recording(path("kept")).value();
  ModuleFiles files(0);
  StaleNames names(snapshot.directory, files, {});
  const Report stale = report_on(std::move(snapshot), names, {}, {});
  EXPECT_NE(stale.verdict, Run::Verdict::clear);
  EXPECT_GT(stale.wait() + total_wait(stale.queues), std::chrono::milliseconds(100));
}

TEST_P(LoneHolder, GetsNoAllClearWhenStripped) {
  SKIP_WITHOUT("strip");
  native({"strip", program_, "-o", "stripped"});
  const std::string report = preloaded({"./stripped", scenario_}).err;
  EXPECT_THAT(report, ContainsRegex("Verdict: (unsure|contended)"));
  EXPECT_THAT(report, IsNoAllClear());
}

INSTANTIATE_TEST_SUITE_P(
    Of, LoneHolder,
    ::testing::Values(LockOfSleep{"", "flag"}, LockOfSleep{"", "binary"}, LockOfSleep{"", "timed"},
                      LockOfSleep{"", "shared_timed"}, LockOfSleep{"", "backing_off", false},
                      LockOfSleep{"", "yielding", false}, LockOfSleep{"_BOOST", "boost_shared"},
                      LockOfSleep{"_BOOST", "boost_timed"}, LockOfSleep{"_QT", "qt_readers"},
                      LockOfSleep{"_SQLITE", "busy_handler", false}),
    [](const auto& each) { return each.param.scenario; });

using FedPool = EndToEndWith<LockOfSleep>;

TEST_P(FedPool, IsIdle) {
  const std::string pool = program("lone_holder" + GetParam().library);
  SKIP_WITHOUT(pool);
  expect_no_suspicion(profile({pool, GetParam().scenario}));
}

INSTANTIATE_TEST_SUITE_P(
    Of, FedPool,
    ::testing::Values(LockOfSleep{"", "fed_pool"}, LockOfSleep{"", "fed_pool_on_a_busy_cpu"},
                      LockOfSleep{"", "sleeping_jobs"}, LockOfSleep{"", "bounded_queue"},
                      LockOfSleep{"_QT", "fed_pool"}, LockOfSleep{"_GLIB", "fed_pool"}),
    [](const auto& each) { return each.param.scenario + each.param.library; });

}  // namespace
}  // namespace mutrace::test
