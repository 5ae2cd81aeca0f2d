// What the sampler finds a scripted holder doing.

#include "tests/unit/sampler_script.hpp"

namespace mutrace::test {
namespace {

constexpr double kTwoPoints = 0.02;

/// Without the library.
class ScriptedHolder : public SamplerScript {
 protected:
  ScriptedHolder() {
    give(mutex, &holder);
    for (int i = 0; i < 3; ++i) wait_for(kernel.start("poster"), mutex);
  }

  void expect_three_shares(Length hold) {
    kernel.every(hold, {}, [this] { poll(holder); });
    kernel.every(hold, hold * 6 / 10, [this] { holder.run(); });
    kernel.every(hold, hold * 9 / 10, [this] { nap(holder); });
    const Report profile = watch(5s);
    EXPECT_NEAR(share(profile, Activity::system_call, "ask_backend"), 0.6, kTwoPoints);
    EXPECT_NEAR(share(profile, Activity::running), 0.3, kTwoPoints);
    EXPECT_NEAR(share(profile, Activity::sleep, "take_a_nap"), 0.1, kTwoPoints);
  }

  pthread_mutex_t mutex{};
  Actor& holder = kernel.start("closer");
};

TEST_F(ScriptedHolder, EachPartOfALongHoldHasItsShare) { expect_three_shares(20ms); }
TEST_F(ScriptedHolder, AndOfOneAsLongAsTheTimeBetweenLooks) { expect_three_shares(5ms); }
TEST_F(ScriptedHolder, AndOfOneThatIsFarShorter) { expect_three_shares(200us); }

TEST_F(ScriptedHolder, OneWithoutACpuIsPreempted) {
  kernel.every(9ms, 0ms, [this] { holder.run(); });
  kernel.every(9ms, 3ms, [this] { holder.lose_cpu(); });
  const Report profile = watch(5s);
  EXPECT_NEAR(share(profile, Activity::preempted), 2.0 / 3, kTwoPoints);
  EXPECT_EQ(profile.findings.at(0).kind, "preempted_holder");
}

TEST_F(ScriptedHolder, ButNotIfTheSamplerHasTakenIt) {
  kernel.on_waking = [this] { holder.lose_cpu(); };
  kernel.on_resting = [this] { holder.run(); };
  EXPECT_NEAR(share(watch(1s), Activity::running), 1, kTwoPoints);
}

TEST_F(ScriptedHolder, AQuotaThatStopsTheSamplerTooIsFoundByItsCounter) {
  kernel.every(100ms, 30ms, [this] { kernel.freeze(70ms); });
  const Report profile = watch(5s);
  EXPECT_NEAR(share(profile, Activity::throttled), 0.7, 2 * kTwoPoints);
  EXPECT_EQ(profile.findings.at(0).kind, "throttled_holder");
}

/// With the library, whose records the script writes.
class RecordedHolder : public SamplerScript {
 protected:
  struct Recorded {
    Actor& actor;
    layout::Thread& record;
  };
  static constexpr std::uint64_t kAddress = 0x1000;

  void SetUp() override {
    SamplerScript::SetUp();
    header().process.is_attached = 0;
    auto [ref, group] = make<layout::Group>();
    group_ = group.self = ref;
    group.type.kind = Kind::rwlock;
  }

  Recorded start() {
    Actor& actor = kernel.start("worker");
    auto [ref, record] = make<layout::Thread>();
    header().threads_started.add(1);
    record.life = {.serial = header().threads_started.load(), .tid = actor.tid};
    record.next = header().threads.load();
    header().threads.store(ref);
    return {actor, record};
  }

  void hold(Recorded thread, Mode mode) {
    auto [ref, site] = make<layout::Site>();
    site.key = layout::Site::Key::of(group_, mode, 1);
    layout::Hold& slot = thread.record.holds[layout::Thread::home_of(kAddress)];
    slot.address.store(kAddress);
    slot.site = ref;
  }

  void wait(Recorded thread) {
    layout::Wait& slot = thread.record.waits[0];
    slot.group.store(group_);
    slot.address = kAddress;
    slot.start.store(kernel.read_clocks().ticks);
    slot.phase.store(layout::Wait::Phase::waiting);
    nap(thread.actor);
  }
  static void give_up(Recorded thread) { thread.record.waits[0].phase.store({}); }

  /// The waiters that each activity has kept out, on average.
  std::map<Activity, double> waiters_behind(Length length) {
    std::map<Activity, double> waiters;
    const Snapshot snapshot = snapshot_after(length);
    for (const Group::Look& sample : snapshot.rows.at(0).looks)
      waiters[sample.what.activity] += share_of(sample.wait, length);
    return waiters;
  }

  static auto is(Activity activity, double waiters) {
    return ::testing::Pair(activity, ::testing::DoubleNear(waiters, waiters / 20));
  }

 private:
  layout::Ref<layout::Group> group_{};
};

TEST_F(RecordedHolder, ALookCountsOnceForEachWaiterAndNotAtAllWithoutOne) {
  const Recorded holder = start();
  hold(holder, Mode::exclusive);
  kernel.every(300ms, 0ms, [=] { poll(holder.actor); });
  kernel.every(300ms, 100ms, [=] { holder.actor.run(); });
  kernel.every(300ms, 200ms, [=] { nap(holder.actor); });
  for (const Length arrival : {0ms, 100ms, 100ms, 100ms}) {
    const Recorded waiter = start();
    kernel.every(300ms, arrival, [=, this] { wait(waiter); });
    kernel.every(300ms, 200ms, [=] { give_up(waiter); });
  }
  EXPECT_THAT(waiters_behind(9s), ::testing::ElementsAre(is(Activity::running, 4.0 / 3),
                                                         is(Activity::system_call, 1.0 / 3)));
}

TEST_F(RecordedHolder, ReadersShareTheWritersWaiting) {
  const Recorded polling = start();
  hold(polling, Mode::shared);
  poll(polling.actor);
  hold(start(), Mode::shared);
  wait(start());
  EXPECT_THAT(waiters_behind(1s),
              ::testing::ElementsAre(is(Activity::running, 0.5), is(Activity::system_call, 0.5)));
}

TEST_F(RecordedHolder, WithoutOneAWaiterThatHasBeenWokenIsBehindTheHandover) {
  const Recorded waiter = start();
  wait(waiter);
  kernel.at(1s, [=] { waiter.actor.wake(); });
  start();
  EXPECT_THAT(waiters_behind(2s),
              ::testing::ElementsAre(is(Activity::unsampled, 0.5), is(Activity::handover, 0.5)));
}

}  // namespace
}  // namespace mutrace::test
