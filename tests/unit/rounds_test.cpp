// How much waiting the sampler finds in a script, and whose it is.

#include "tests/unit/sampler_script.hpp"

namespace mutrace::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;

class ScriptedRounds : public SamplerScript {
 protected:
  ScriptedRounds() {
    give(mutex, &holder);
    poll(holder);
  }

  /// Each thread sleeps for the mutex so briefly that no look finds it so, and then has no CPU for
  /// 4 ms of every 10. Only the first two stay asleep once.
  void wake_without_cpus(const std::vector<pthread_mutex_t*>& mutexes, bool spills_argument) {
    for (std::size_t i = 0; i < mutexes.size(); ++i) {
      Actor& actor = kernel.start("poster");
      actor.spills_argument = spills_argument;
      if (i < 2) wait_for(actor, *mutexes[i]);
      const Length first = 20ms + i * 613us;
      kernel.every(10ms, first, [&actor, &lock = *mutexes[i]] {
        wait_for(actor, lock);
        actor.wake();
      });
      kernel.every(10ms, first + 4ms, [&actor] { actor.run(); });
    }
  }

  pthread_mutex_t mutex{};
  Actor& holder = kernel.start("closer");
};

TEST_F(ScriptedRounds, ACpuIsSpareOnlyWhileTheThreadsLeaveOne) {
  SpareCpu spare(2);
  const auto is_spare_after_a_while = [&] {
    spare.is_there(kernel);
    kernel.sleep_for(200ms);
    return spare.is_there(kernel);
  };
  kernel.start("first");
  EXPECT_TRUE(is_spare_after_a_while());
  Actor& second = kernel.start("second");
  EXPECT_FALSE(is_spare_after_a_while());
  nap(second);
  EXPECT_TRUE(is_spare_after_a_while());
}

TEST_F(ScriptedRounds, AWaitThatLastsIsWholeAndHasItsWaiterAndItsHolder) {
  wait_for(kernel.start("poster"), mutex);
  const Report profile = watch(3s);
  EXPECT_EQ(profile.wait(), 3s);
  const Lock& lock = profile.locks.at(0);
  EXPECT_EQ(lock.kind, Kind::mutex);
  EXPECT_THAT(functions(profile, lock.waiters.at(0).stack), ContainsRegex("post_entry.*serve"));
  EXPECT_EQ(lock.holding_threads.at(0).name, "closer");
  EXPECT_EQ(share(profile, Activity::system_call, "ask_backend"), 1);
  EXPECT_EQ(profile.open_waits.at(0).thread_name, "poster");
  EXPECT_EQ(profile.sampling.missed, 0s);
}

TEST_F(ScriptedRounds, AWaitIsOffByNoMoreThanTheTimeBetweenTwoLooks) {
  Actor& poster = kernel.start("poster");
  kernel.at(100ms, [&] { wait_for(poster, mutex); });
  kernel.at(400ms, [&] { poster.run(); });
  holder.run();
  const Report profile = watch(1s);
  EXPECT_NEAR(waiters_in(profile), 0.3, 0.0075);
  EXPECT_THAT(profile.open_waits, IsEmpty());
}

TEST_F(ScriptedRounds, LooksDoNotFallIntoStepWithWaitsAtTheirOwnRate) {
  Actor& poster = kernel.start("poster");
  kernel.every(5ms, 0ms, [&] { wait_for(poster, mutex); });
  kernel.every(5ms, 1500us, [&] { poster.run(); });
  EXPECT_NEAR(waiters_in(watch(10s)), 0.3, 0.02);
}

TEST_F(ScriptedRounds, ThreadsThatLiveForOneWaitAreCounted) {
  holder.run();
  kernel.every(6ms, 0ms, [&] {
    Actor& poster = kernel.start("poster");
    wait_for(poster, mutex);
    kernel.at(kernel.elapsed() + 3ms, [&poster] { poster.end(); });
  });
  EXPECT_NEAR(waiters_in(watch(10s)), 0.5, 0.03);
}

TEST_F(ScriptedRounds, AThreadThatStartsAfterAQuietSpellHasNotWaitedInThat) {
  kernel.at(900ms, [&] {
    Actor& poster = kernel.start("poster");
    kernel.at(900100us, [&] { wait_for(poster, mutex); });
  });
  EXPECT_NEAR(waiters_in(watch(1s)), 0.1, 0.02);
}

TEST_F(ScriptedRounds, TwoThreadsAreFoundAmongFiveThousandWithinTheShareOfACpu) {
  for (int i = 0; i < 5000; ++i) nap(kernel.start("pool"));
  Actor& poster = kernel.start("poster");
  kernel.every(100ms, 0ms, [&] { wait_for(poster, mutex); });
  kernel.every(100ms, 90ms, [&] { poster.run(); });
  Length spent{};
  // By then it has paid for its first look at all.
  kernel.at(10s, [&] { spent = kernel.own_cpu_time(); });
  EXPECT_NEAR(waiters_in(watch(40s)), 0.9, 0.02);
  EXPECT_LT(kernel.own_cpu_time() - spent, 30s * 0.02);
}

TEST_F(ScriptedRounds, AWokenThreadWaitsUntilItHasACpuThoughOnlyOthersWereSeenAsleep) {
  wake_without_cpus(std::vector(16, &mutex), true);
  EXPECT_NEAR(waiters_in(watch(3s)), 16 * 0.4, 0.2);
}

TEST_F(ScriptedRounds, AlsoWhereItsStackDoesNotHaveTheLock) {
  wake_without_cpus(std::vector(16, &mutex), false);
  EXPECT_NEAR(waiters_in(watch(3s)), 16 * 0.4, 0.2);
}

TEST_F(ScriptedRounds, ButThenIsNotPutBehindAnotherThreadsLock) {
  std::array<pthread_mutex_t, 3> own{};
  wake_without_cpus({&own[0], &own[1], &own[2]}, false);
  EXPECT_NEAR(waiters_in(watch(3s)), 2 * 0.4, 0.05);
}

TEST_F(ScriptedRounds, AThreadThatHasLostItsCpuAfterAWaitIsNotWaiting) {
  Actor& poster = kernel.start("poster");
  wait_for(poster, mutex);
  kernel.at(100ms, [&] {
    poster.run();
    poster.lose_cpu();
  });
  EXPECT_NEAR(waiters_in(watch(1s)), 0.1, 0.005);
}

TEST_F(ScriptedRounds, TheWaitsThatALookCausesByTakingTheHoldersCpuHardlyCount) {
  Actor& poster = kernel.start("poster");
  int looks = 0;
  kernel.on_waking = [&] {
    // The lock is held a tenth of the time.
    if (++looks % 10 != 0) return;
    give(mutex, &holder);
    holder.lose_cpu();
    wait_for(poster, mutex);
  };
  kernel.on_resting = [&] {
    give(mutex, nullptr);
    holder.run();
    poster.run();
  };
  EXPECT_LT(waiters_in(watch(10s)), 0.02);
}

TEST_F(ScriptedRounds, ACycleIsADeadlockOnlyIfItsThreadsDoNotRun) {
  pthread_mutex_t other{};
  Actor& poster = kernel.start("poster");
  give(other, &poster);
  kernel.every(3ms, 0ms, [&] {
    wait_for(poster, mutex);
    wait_for(holder, other);
  });
  EXPECT_THAT(watch(300ms).deadlocks, IsEmpty());
}

TEST_F(ScriptedRounds, ADeadlockHasBothThreads) {
  pthread_mutex_t other{};
  Actor& poster = kernel.start("poster");
  give(other, &poster);
  kernel.at(100ms, [&] { wait_for(poster, mutex); });
  kernel.at(200ms, [&] { wait_for(holder, other); });
  EXPECT_THAT(watch(300ms).deadlocks, ::testing::ElementsAre(::testing::SizeIs(2)));
}

TEST_F(ScriptedRounds, TheTimeForWhichItCouldNotLookIsToldAsMissed) {
  holder.run();
  kernel.at(1s, [&] { kernel.freeze(2s); });
  EXPECT_NEAR(share_of(watch(4s).sampling.missed, 2s), 0.85, 0.02);
}

TEST_F(ScriptedRounds, ARefusalIsToldAndNoWaitIsMadeUp) {
  wait_for(kernel.start("poster"), mutex);
  kernel.refusal = EPERM;
  const Report profile = watch(1s);
  EXPECT_EQ(profile.sampling.state, Sampling::State::refused);
  EXPECT_THAT(profile.locks, IsEmpty());
}

TEST_F(ScriptedRounds, TheWaitsAndThreadsAfterAnExecAreAnotherPrograms) {
  Actor& caller = kernel.start("caller");
  kernel.at(100ms, [&] {
    kernel.image_has_ended = true;
    wait_for(caller, mutex);
    wait_for(kernel.start("poster"), mutex);
  });
  const Report profile = watch(1s);
  EXPECT_EQ(profile.wait(), 0s);
  EXPECT_EQ(profile.thread_count, 3) << "the main one, the holder and the caller";
}

}  // namespace
}  // namespace mutrace::test
