#include <random>

#include "tests/unit/script.hpp"

namespace mutrace::test {
namespace {

/// Three threads, and two locks.
class Recorder : public Script {
 protected:
  void SetUp() override {
    Script::SetUp();
    first = &new_thread();
    second = &new_thread();
    third = &new_thread();
    outer = &new_lock();
    inner = &new_lock();
  }

  /// Takes and drops `outer` until the call's holds are only sampled, and the next is not.
  void warm_up(ThreadState& thread) {
    while (quick::acquire<Writer>(thread, outer, kCaller) != quick::Tried::acquired) {
      take(thread, *outer);
      drop(thread, *outer);
    }
  }

  ThreadState* first = nullptr;
  ThreadState* second = nullptr;
  ThreadState* third = nullptr;
  ToyLock* outer = nullptr;
  ToyLock* inner = nullptr;
};

TEST_F(Recorder, AHoldThatAnotherThreadEndsInAPauseIsNotLeftOpen) {
  // Like a spinlock, it says nothing of its owner.
  struct Mute : Family<ToyLock, Kind::spinlock> {};
  const auto done = [] { return 0; };
  const auto address = reinterpret_cast<std::uintptr_t>(outer);
  {
    Call call = call_by<Mute>(*first, Act::acquire, *outer);
    record_acquired(call, Mode::exclusive, Patience::endless);
  }
  ASSERT_NE(first->ledgers[0]->held.find(address), nullptr);
  pause();
  Call call = call_by<Mute>(*second, Act::release, *outer);
  release(call, done);
  EXPECT_EQ(first->ledgers[0]->held.find(address), nullptr);
}

TEST_F(Recorder, AnUncontendedHoldIsCountedAndTimed) {
  at(1), take(*first, *outer);
  at(4), drop(*first, *outer);
  EXPECT_EQ(acquisitions(*outer), 1);
  EXPECT_EQ(holds(*outer), (Figure{1, 3}));
  EXPECT_EQ(waits(*outer), Figure{});
}

TEST_F(Recorder, EstimatesOfHoldsDoNotFallIntoStepWithARhythm) {
  ThreadState& thread = new_thread();
  double ms = 0;
  for (const int period : {2, 8}) {
    ToyLock& lock = new_lock();
    double held = 0;
    for (int i = 0; i < 100'000; ++i) {
      take(thread, lock);
      const double length = i % period == 0 ? 0.004 : 0.0005;
      held += length;
      at(ms += length);
      drop(thread, lock);
      if (i % 1000 == 0) beat();
    }
    EXPECT_NEAR(holds(lock).ms / held, 1, 0.05) << period;
    EXPECT_NE(holds(lock).count, 100'000);
  }
}

TEST_F(Recorder, AFailedTryIsNeitherAnAcquisitionNorAWait) {
  take(*first, *outer);
  at(1), take(*second, *outer);
  EXPECT_EQ(acquisitions(*outer), 1);
  EXPECT_EQ(sum_of<measure::FailedTries>(*outer).count, 1);
  EXPECT_EQ(waits(*outer), Figure{});
}

TEST_F(Recorder, AWaitIsChargedToTheHolderUntilTheWaiterHasWoken) {
  const StackRef holder = take(*first, *outer);
  at(10), take(*second, *outer, [&] {
    at(40), drop(*first, *outer);
    at(42);
  });
  EXPECT_EQ(waits(*outer), (Figure{1, 32}));
  EXPECT_EQ(blame(*outer, holder), 32);
  EXPECT_FALSE(outer->waiters.any());
}

TEST_F(Recorder, AQueueIsSharedOutAmongSuccessiveHolders) {
  const StackRef early = take(*first, *outer);
  StackRef late{};
  at(10), take(*second, *outer, [&] {
    at(20), late = take(*third, *outer, [&] { at(30), drop(*first, *outer); });
    at(35), drop(*third, *outer);
  });
  EXPECT_EQ(waits(*outer), (Figure{2, 25 + 10}));
  EXPECT_EQ(blame(*outer, early), 20 + 10);
  EXPECT_EQ(blame(*outer, late), 5);
}

TEST_F(Recorder, AThreadThatBargesInIsChargedFromThen) {
  const StackRef early = take(*first, *outer);
  StackRef barger{};
  take(*second, *outer, [&] {
    at(10), drop(*first, *outer);
    at(11), barger = take(*third, *outer);
    at(18), drop(*third, *outer);
  });
  EXPECT_EQ(blame(*outer, early), 11);
  EXPECT_EQ(blame(*outer, barger), 7);
}

TEST_F(Recorder, AWaitThatTimesOutCountsAndIsCharged) {
  const StackRef holder = take(*first, *outer);
  take(*second, *outer, [&] { at(25); });
  at(100), drop(*first, *outer);
  EXPECT_EQ(acquisitions(*outer), 1);
  EXPECT_EQ(sum_of<measure::Waits>(
                *outer, [](measure::Waits it) { return it.outcome == measure::Outcome::gave_up; }),
            (Figure{1, 25}));
  EXPECT_NEAR(blame(*outer, holder), 25, 1e-9);
}

TEST_F(Recorder, ABriefReaderBesideALongOneIsChargedLittle) {
  const StackRef slow = take<Reader>(*first, *outer);
  StackRef brief{};
  take(*second, *outer, [&] {
    at(50), brief = take<Reader>(*third, *outer);
    at(52), drop(*third, *outer);
    at(100), drop(*first, *outer);
  });
  EXPECT_EQ(blame(*outer, brief), 1);
  EXPECT_EQ(blame(*outer, slow), 99);
}

TEST_F(Recorder, AHoldersOwnWaitIsNotedHoweverManyLocksItHolds) {
  take(*third, *inner);
  for (int i = 0; i < 64; ++i) take(*first, new_lock());
  take(*first, *outer);
  take(*second, *outer, [&] {
    at(10), take(*first, *inner, [&] { at(40), drop(*third, *inner); });
    drop(*first, *outer);
  });
  const auto is_for_inner = [&](measure::NestedBlame it) {
    return it.waited_for == group_of(*inner);
  };
  EXPECT_EQ(sum_of<measure::NestedBlame>(*outer, is_for_inner), (Figure{1, 30}));
}

TEST_F(Recorder, OnlyTheOutermostOfNestedWaitsCounts) {
  take(*first, *outer);
  take(*first, *inner);
  announce_wait(*second, *outer);
  at(10), take(*second, *inner, [&] { at(30), drop(*first, *inner); });
  at(50), drop(*first, *outer);
  announce_taken(*second, *outer);
  EXPECT_EQ(waits(*outer), (Figure{1, 50}));
  EXPECT_EQ(waits(*inner), Figure{});
  EXPECT_EQ(acquisitions(*inner), 2);
}

TEST_F(Recorder, AnInnerWaitCountsFromWhenTheOuterIsGivenUp) {
  take(*first, *outer);
  const StackRef holder = take(*first, *inner);
  announce_wait(*second, *outer);
  at(10), announce_wait(*second, *inner);
  at(30), give_up(*second, *outer);
  at(35), drop(*first, *inner);
  announce_taken(*second, *inner);
  EXPECT_EQ(waits(*outer), (Figure{1, 30}));
  EXPECT_EQ(waits(*inner), (Figure{1, 5}));
  EXPECT_EQ(blame(*inner, holder), 5);
}

TEST_F(Recorder, TooManyOpenWaitsAreCountedAsALoss) {
  for (std::size_t i = 0; i <= layout::Thread::kWaitSlots; ++i) announce_wait(*second, new_lock());
  EXPECT_EQ(arena.header().losses.figures.load(), 1);
}

TEST_F(Recorder, AThreadsEndIsThatOfItsWaitsAndHolds) {
  const StackRef holder = take(*first, *outer);
  take(*second, *inner);
  announce_wait(*second, *outer);
  at(50), retire_ledger(*second, 0);
  at(650), drop(*first, *outer);
  EXPECT_EQ(waits(*outer), (Figure{1, 50}));
  EXPECT_NEAR(blame(*outer, holder), 50, 1e-9);
  EXPECT_EQ(holds(*inner), (Figure{1, 50}));
}

TEST_F(Recorder, AnUnlockOfAFreeLockIsAMisuse) {
  drop(*first, *outer);
  EXPECT_EQ(sum_of<measure::Misuses>(*outer).count, 1);
}

TEST_F(Recorder, TheQuickPathCountsExactlyAndLeavesALongHoldToTheSlowOne) {
  warm_up(*first);
  const std::uint64_t before = acquisitions(*outer);
  ASSERT_TRUE(quick::release<Writer>(*first, outer));
  Writer::unlock(outer);
  warm_up(*first);
  EXPECT_GT(acquisitions(*outer), before);

  for (const double time : {2, 4, 6, 8, 10}) at(time), beat();
  EXPECT_FALSE(quick::release<Writer>(*first, outer));
  drop(*first, *outer);
  EXPECT_NEAR(holds(*outer).ms, 10, 1.01);
}

TEST_F(Recorder, ABriefWaitIsSettledOnlyWhenItsThreadHoldsNoLock) {
  warm_up(*second);
  take(*first, *inner);
  take(*second, *inner, [&] { at(0.001), drop(*first, *inner); });
  const Ledger& ledger = *second->ledgers[0];
  drop(*second, *inner);
  EXPECT_NE(ledger.ended_waits, 0);
  EXPECT_GT(ledger.journal.length.load(), 0);

  ASSERT_TRUE(quick::release<Writer>(*second, outer));
  quick::and_settle(*second, [&] { return Writer::unlock(outer); });
  EXPECT_EQ(ledger.ended_waits, 0);
  EXPECT_EQ(ledger.journal.length.load(), 0);
}

TEST_F(Recorder, AThreadThatKeepsALockForGoodStillSettles) {
  take(*second, *outer);
  for (int i = 0; i < 1000; ++i) {
    take(*first, *inner);
    take(*second, *inner, [&] { at((i + 1) * 0.25), drop(*first, *inner); });
    drop(*second, *inner);
  }
  EXPECT_EQ(waits(*inner), (Figure{1000, 250}));
  EXPECT_EQ(arena.header().losses.figures.load(), 0);
  EXPECT_EQ(sum_of<measure::Unlogged>(*inner), Figure{});
}

TEST_F(Recorder, WhatLastsThroughAPauseLosesJustThatTime) {
  const StackRef holder = take(*first, *outer);
  at(10), take(*second, *outer, [&] {
    at(20), pause();
    at(500), resume();
    at(505), drop(*first, *outer);
  });
  EXPECT_EQ(waits(*outer), (Figure{1, 15}));
  EXPECT_EQ(blame(*outer, holder), 15);
  EXPECT_EQ(holds(*outer), (Figure{1, 25}));
}

TEST_F(Recorder, NothingThatBeginsAndEndsInAPauseCounts) {
  pause();
  take(*first, *outer);
  take(*third, *outer);
  take(*second, *outer, [&] { at(30), drop(*first, *outer); });
  drop(*second, *outer);
  resume();
  EXPECT_EQ(acquisitions(*outer), 0);
  EXPECT_EQ(waits(*outer), Figure{});
  EXPECT_EQ(sum_of<measure::FailedTries>(*outer), Figure{});
}

TEST_F(Recorder, AHoldFromAPauseIsNoMisuseAndShiftsNoBlameToTheOneBefore) {
  const StackRef innocent = take(*first, *outer);
  drop(*first, *outer);
  pause();
  take(*third, *outer);
  resume();
  take(*second, *outer, [&] { at(20), drop(*third, *outer); });
  EXPECT_EQ(waits(*outer), (Figure{1, 20}));
  EXPECT_EQ(blame(*outer, innocent), 0);
  EXPECT_EQ(sum_of<measure::Misuses>(*outer), Figure{});
}

TEST_F(Recorder, InAnyInterleavingTheBlameSumsToTheWaiting) {
  std::mt19937 random(1);
  std::vector<ThreadState*> threads{first, second, third, &new_thread(), &new_thread()};
  ThreadState* holder = nullptr;
  std::map<ThreadState*, double> since;
  double waited = 0;
  for (double time = 1; time < 5000 || holder != nullptr || !since.empty(); at(++time)) {
    ThreadState* const thread = threads[random() % threads.size()];
    const auto stop_waiting = [&] {
      if (const auto wait = since.extract(thread)) waited += time - wait.mapped();
    };
    at(time);
    if (thread == holder) {
      drop(*std::exchange(holder, nullptr), *outer);
    } else if (holder == nullptr && (time < 5000 || since.contains(thread))) {
      announce_taken(*(holder = thread), *outer);
      stop_waiting();
    } else if (since.contains(thread) && random() % 4 == 0) {
      give_up(*thread, *outer);
      stop_waiting();
    } else if (time < 5000) {
      announce_wait(*thread, *outer);
      since.try_emplace(thread, time);
    }
  }
  EXPECT_GT(waited, 5000);
  EXPECT_NEAR(waits(*outer).ms, waited, 1e-6);
  EXPECT_NEAR(sum_of<measure::Blame>(*outer).ms, waited, 1e-3);
}

}  // namespace
}  // namespace mutrace::test
