// Where the threads' time went, and what follows from that.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "report/judge/report.hpp"
#include "report/names/known_frames.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::HasSubstr;

/// Four threads for ten seconds, and one lock that they take turns to wait for.
Profile run_with(Nanoseconds wait) {
  Profile profile;
  profile.runtime = 10s;
  profile.thread_count = profile.cpus = 4;
  profile.sampling.state = Sampling::State::working;
  profile.clocks = Clocks{.lives = 40s, .on_cpu = 10s, .resting = less(30s, wait)};
  LockRow& lock = profile.locks.emplace_back();
  lock.exclusive.wait = profile.wall.length() = wait;
  lock.exclusive.acquired = lock.exclusive.contended = 1;
  return profile;
}

TEST(Ranks, GoByTheTimeInCallsOnlyWhereThatIsShown) {
  for (const Nanoseconds in_calls : {900ms, 1100ms}) {
    Profile profile = run_with(1ms);
    profile.locks.emplace_back().callers = {{StackId::unknown, 1'000'000, in_calls}};
    const Report report = judge(profile_of(parts_of(std::move(profile))));
    const bool is_shown = report.call_cpu.has_value();
    EXPECT_EQ(is_shown, in_calls > 1s);
    EXPECT_EQ(report.locks.at(is_shown ? 1 : 0).wait().length(), 1ms);
  }
}

TEST(ThreadTime, AddsUpToTheLivesWhateverWasMeasured) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto up_to = [&](Nanoseconds most) { return Nanoseconds(random() % most.count()); };
    Profile profile = run_with(up_to(40s));
    profile.locks[0].kind = i % 2 == 0 ? Kind::mutex : Kind::spinlock;
    profile.locks[0].exclusive.contended = random() % 1'000'000;
    profile.clocks = {40s, up_to(40s), up_to(40s), up_to(40s), up_to(1s)};
    if (i % 3 == 0) profile.sampling.state = Sampling::State::refused;
    const ThreadTime time = account_for_time(profile, {}).value();
    ASSERT_EQ(time.lives(), 40s);
    ASSERT_EQ(time.lock_wait, profile.wait().length());
    ASSERT_LE(time.running, profile.clocks->on_cpu);
  }
}

TEST(ThreadTime, ThoseThatYieldAreTheOnesWithoutACpu) {
  Profile profile = run_with(0s);
  profile.clocks = Clocks{.lives = 40s, .on_cpu = 10s, .delayed = 10s, .resting = 20s};
  Sleep& row = profile.sleeps.emplace_back();
  row.kind = Kind::call;
  row.implementation = implementation::kYield;
  row.exclusive.wait = 10s;
  const ThreadTime time =
      account_for_time(profile, {{Queue::Doubt::retries, {SleepId{}}, {10s, Certainty::exact}}})
          .value();
  EXPECT_EQ(time.running, 10s);
  EXPECT_EQ(time.waiting_for_cpu, 0s);
}

TEST(ThreadTime, WhatNoSamplerHasSeenIsNotIdle) {
  Profile profile = run_with(0s);
  profile.clocks->resting = {};
  profile.sampling.state = Sampling::State::turned_off;
  const Report report = judge(profile);
  EXPECT_EQ(report.thread_time.value().unexplained, 30s);
  EXPECT_EQ(report.verdict, Run::Verdict::unsure);
}

TEST(Verdicts, ARunIsClearOnlyIfLittleWasWaitedAndNothingWasLost) {
  EXPECT_EQ(judge(run_with(50ms)).verdict, Run::Verdict::clear);
  EXPECT_EQ(judge(run_with(200ms)).verdict, Run::Verdict::contended);
  Profile lossy = run_with(50ms);
  lossy.losses.calls = 1;
  EXPECT_EQ(judge(lossy).verdict, Run::Verdict::unsure);
  Profile old = run_with(50ms);
  old.clocks.reset();
  EXPECT_EQ(judge(old).verdict, Run::Verdict::unsure);
}

TEST(Verdicts, LittleSleepDoesNotClearALockWhoseCallsAreUnseen) {
  Profile profile = run_with(500ms);
  profile.wall.length() = 50ms;
  profile.clocks->on_cpu = 20s;
  profile.clocks->resting -= 10s;
  const auto summary = [&] { return Wording(judge(profile)).summary(); };
  EXPECT_THAT(summary(), Contains(HasSubstr("did not hold this run back")));
  profile.locks[0].kind = Kind::futex_lock;
  EXPECT_THAT(summary(), Contains(HasSubstr("Its calls may cost far more")));
}

TEST(Verdicts, BesideADeadlockNoSleepIsSuspected) {
  Profile profile = run_with(0s);
  Sleep& row = profile.sleeps.emplace_back();
  row.kind = Kind::call;
  row.implementation = implementation::kYield;
  row.exclusive.wait = 5s;
  row.waiters = {{.count = 1, .wait = 5s}};
  EXPECT_EQ(judge(profile).findings.size(), 1);
  profile.deadlocks = {{DeadlockStep{}}};
  const Report hung = judge(profile);
  EXPECT_EQ(hung.verdict, Run::Verdict::hung);
  EXPECT_TRUE(hung.findings.empty() && hung.queues.empty());
  EXPECT_EQ(hung.thread_time.value().unexplained, 5s);
}

TEST(Verdicts, TheCpusCountAsTheyWereWhileThreadsWaited) {
  Profile profile = run_with(1s);
  profile.step = 1s;
  profile.clocks->knows_idle_cpus = true;
  profile.clocks->idle_cpus = 3s;
  profile.clocks->idle_cpus_over_time = {{2, 3s}};
  profile.locks[0].over_time = {{2, 1s}};
  const Report idle = judge(profile);
  EXPECT_THAT(Wording(idle).summary(), Contains(HasSubstr("3.0 of 4 CPUs stood idle")));
  profile.locks[0].over_time = {{5, 1s}};
  const Report busy = judge(profile);
  EXPECT_THAT(Wording(busy).summary(), Contains(HasSubstr("No CPU stood idle")));
}

}  // namespace
}  // namespace mutrace
