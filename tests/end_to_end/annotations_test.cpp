#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using Annotations = EndToEnd;

TEST_F(Annotations, LocksThatSleepOnSemaphoresShowTheirDeadlock) {
  const std::string text = on_one_line(preloaded({program("annotated"), "crossed_gates"}).err);
  EXPECT_THAT(text, HasSubstr("2 threads are in a deadlock"));
  EXPECT_THAT(text, HasSubstr("has waited for east_gate for"));
  EXPECT_THAT(text, HasSubstr("has waited for west_gate for"));
  EXPECT_THAT(text, IsNoAllClear());
}

TEST_F(Annotations, TheSleepInsideAWaitIsNotCountedAgain) {
  const Profiled run = profile({program("annotated"), "one_visitor_waits"});
  const Json& lock = run.lock("museum.guard");
  expect_figures(lock, {{"name", "museum.guard"}, {"locked", 2}, {"contended", 1}});
  EXPECT_THAT(lock["wait_ns"], IsBetween(200e6, run.told("waited")));
  EXPECT_EQ(run.profile["wait_ns"], lock["wait_ns"]);
}

TEST_F(Annotations, AWaitEndsWithItsThread) {
  for (const char* const how : {"returned", "cancelled"}) {
    const Profiled run = profile({program("annotated"), "waiter_ends", how});
    const Json& lock = run.lock("east_gate");
    EXPECT_GT(lock["wait_ns"], 49e6) << how;
    EXPECT_LT(lock["wait_ns"], run.told("at_most") * 1.01) << how;
    EXPECT_EQ(run.blame(lock, "waiter_ends"), lock["wait_ns"]) << how;
    EXPECT_THAT(run.profile["open_waits"], IsEmpty()) << how;
  }
}

}  // namespace
}  // namespace mutrace::test
