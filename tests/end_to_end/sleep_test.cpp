// Locks that are made of sleep, and sleep that may be one.

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

using Sleep = EndToEnd;

TEST_F(Sleep, ASemaphoreThatItsTakerPostsIsALock) {
  const Profiled run = profile({program("sleep"), "semaphore_lock"});
  const Json& lock = run.lock("permit");
  expect_figures(lock, {{"kind", "semaphore_lock"}, {"locked", 30}});
  EXPECT_THAT(lock["wait_ns"], IsBetween(run.told("slept"), run.told("waited")));
  EXPECT_GT(run.blame(lock, "take_permit"), run.told("slept") / 2);
  expect_figures(run.lock("permit", "semaphores"), {{"waits", 30}, {"signals", 30}});
}

TEST_F(Sleep, ThreadsThatPeersWakeComeUnderTheTableWithBothStacks) {
  const Profiled run = save("saved", {program("sleep"), "gate"});
  EXPECT_LT(run.profile["wait_ns"], 0.1 * run.told("waited"));
  const std::string text = mutrace({"report", "saved"}).out;
  EXPECT_THAT(text, ContainsRegex("\nThreads slept [0-9.]+ s until their own peers woke them"));
  EXPECT_THAT(
      text, ContainsRegex(
                "Not explained: gate_opened.*Slept in\n +100%  go_in .*Woken in\n +100%  go_out "));
  EXPECT_THAT(text, IsNoAllClear());
  for (const char* const format : {"--format=html", "--format=classic"})
    EXPECT_THAT(mutrace({"report", format, "saved"}).out, HasSubstr("their own peers woke them"));
  EXPECT_THAT(mutrace({"diff", "saved", "saved"}).out, HasSubstr("their own peers woke them"));
  EXPECT_THAT(mutrace({"report", "--format=folded", "--view=sleepers", "saved"}).out,
              ContainsRegex("go_in;.gate_opened. [0-9]{10}"));
}

TEST_F(Sleep, PeersAreKnownThoughTheySleepElsewhereBeforeTheyWakeTheNext) {
  const Profiled run = profile({program("sleep"), "gate_and_dozes"});
  const Json& woken_by = run.lock("gate_opened", "conditions")["woken_by"];
  ASSERT_FALSE(woken_by.empty());
  for (const Json& woken : woken_by) EXPECT_EQ(woken["waker_slept_at"], woken["stack"]);
}

TEST_F(Sleep, AsLockRanksItInARunAndAfterwards) {
  const Profiled plain = save("plain", {program("sleep"), "gate"});
  const Profiled told =
      save("told", {program("sleep"), "gate"}, {{"MUTRACE_AS_LOCK", "gate_opened"}});
  for (const auto& [run, original] : {std::pair{told, told},
                                      {reported({"--as-lock=gate_opened", "told"}), told},
                                      {reported({"--as-lock=gate_*", "plain"}), plain},
                                      {reported({"--as-lock=go_in", "plain"}), plain}}) {
    const Json& lock = run.lock("gate_opened");
    EXPECT_THAT(lock["wait_ns"], IsBetween(original.told("slept"), original.told("waited")));
    EXPECT_LT(run.profile["wait_ns"], 1.5 * original.told("waited")) << "counted twice";
    EXPECT_GT(run.blame(lock, "go_out", "stack"), original.told("slept") / 2);
    EXPECT_EQ(run.lock("gate_opened", "conditions")["signals"], 30);
  }
  save("idle", {program("sleep"), "fed_pool"});
  EXPECT_THAT(mutrace({"diff", "--as-lock=gate_opened", "idle", "plain"}).out,
              ContainsRegex("gate_opened[^\n]* appeared"));
  EXPECT_THAT(mutrace({"report", "--as-lock=gate_opened", "plain"}).out,
              Not(HasSubstr("Not explained")));
  EXPECT_THAT(mutrace({"report", "--as-lock=typo", "plain"}).out,
              HasSubstr("--as-lock=typo matches nothing"));
}

TEST_F(Sleep, AFutexThatCannotBeClassedIsListedApart) {
  const Profiled run = save("saved", {program("sleep"), "puzzling"});
  EXPECT_EQ(run.profile["wait_ns"], 0);
  const std::string text = mutrace({"report", "saved"}).out;
  EXPECT_THAT(text, ContainsRegex("could not be classed.*puzzling_sleeper.*puzzling_waker"));
  EXPECT_THAT(text, IsNoAllClear());
  EXPECT_GT(reported({"--as-lock=word", "saved"}).lock("word")["wait_ns"], 200'000'000);
}

#ifdef __x86_64__
TEST_F(Sleep, SoIsOneThatNoFunctionIsCalledFor) {
  EXPECT_THAT(until_seen({program("sleep"), "inline_futex"}, {report_with("Threads slept")}).err,
              ContainsRegex("Threads slept ~[0-9.]+ m?s in waits.*inline_sleeper"));
}
#endif

TEST_F(Sleep, AStrippedProgramGetsNoAllClear) {
  SKIP_WITHOUT("strip");
  SKIP_WITHOUT(program("rust_locks"));
  native({"strip", program("rust_locks"), "-o", "stripped"});
  // How its futex is used shows a mutex even so.
  const Profiled mutex = profile({"./stripped", "mutex"});
  EXPECT_THAT(mutex.profile["wait_ns"], IsBetween(mutex.told("waited") / 2, mutex.told("waited")));
  EXPECT_THAT(preloaded({"./stripped", "parking"}).err,
              ContainsRegex("could not be classed.*Slept in\n +100%  . +stripped.0x"));
  EXPECT_LT(profile({"./stripped", "idle"}).profile["wait_ns"], 100'000'000);
}

}  // namespace
}  // namespace mutrace::test
