#pragma once

// Plays several threads through the recorder on one real thread, with a clock that the test sets.
// What happens while a thread is blocked is a function that its blocking call runs.

#include <gtest/gtest.h>
#include <unistd.h>

#include <deque>
#include <functional>

#include "preload/locks/family.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/quick.hpp"
#include "preload/record/release.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace::test {

/// A lock with room for notes, which can be held by one writer or by readers.
struct ToyLock {
  Shared<Stamp> stamp;
  Waiters waiters;
  Shared<StackRef> holder;
  bool has_writer;
  std::uint32_t readers;
};

template <Mode kItsMode>
struct Toy : Family<ToyLock, Kind::rwlock> {
  static constexpr Mode kMode = kItsMode;

  static Notes notes_in(ToyLock* lock) { return {&lock->stamp, &lock->waiters, &lock->holder}; }
  static bool has_notes(ToyLock* /*lock*/) { return true; }

  static int try_lock(ToyLock* lock) {
    if (lock->has_writer || (kMode == Mode::exclusive && lock->readers > 0)) return EBUSY;
    lock->has_writer = kMode == Mode::exclusive;
    lock->readers += kMode == Mode::shared ? 1 : 0;
    return 0;
  }
  static int unlock(ToyLock* lock) {
    lock->readers -= lock->readers > 0 ? 1 : 0;
    lock->has_writer = false;
    return 0;
  }
  static LockView describe(ToyLock* lock) {
    return {reinterpret_cast<std::uintptr_t>(lock),
            {Kind::rwlock},
            0,
            notes_in(lock),
            [](std::uintptr_t address) {
              const auto& it = *reinterpret_cast<const ToyLock*>(address);
              return Occupancy{.is_free = !it.has_writer && it.readers == 0, .readers = it.readers};
            }};
  }
};
using Writer = Toy<Mode::exclusive>;
using Reader = Toy<Mode::shared>;

/// All times are in milliseconds from the start of the recording.
class Script : public ::testing::Test {
 protected:
  using Meanwhile = std::function<void()>;
  static constexpr Ticks kMillisecond{1'000'000 / kPlainTickNs};
  static constexpr Ticks kStart = kMillisecond * 5000;

  struct Figure {
    std::uint64_t count = 0;
    double ms = 0;
    friend bool operator==(Figure, Figure) = default;
    friend void PrintTo(Figure figure, std::ostream* out) {
      *out << figure.count << " of " << figure.ms << " ms in all";
    }
  };

  void SetUp() override {
    this_process = {};
    image.clock = ClockSource::set;
    image.may_stamp = true;
    image.most_frames = 32;
    image.table_size = 16;
    image.pid = getpid();
    image.on_occasion = [](Occasion) {};
    at(0);
    ASSERT_TRUE(create_recording(16 << 20, image.pid, {kStart, 0}));
    begin_epoch();
    beat();
  }

  static void at(double ms) {
    this_process.set_time = kStart + Ticks{static_cast<std::int64_t>(ms * kMillisecond.count)};
  }
  static void beat() { arena.header().beat.advance(now()); }
  static void pause() { arena.header().window.pause(real_now()); }
  static void resume() { arena.header().window.resume(real_now()); }

  ThreadState& new_thread() {
    ThreadState& thread = threads_.emplace_back();
    enrol(thread, static_cast<std::int32_t>(threads_.size()));
    assign_ledger(thread, 0, *claim_ledger(), now());
    return thread;
  }

  /// Each is of a group of its own, whichever line first uses it.
  ToyLock& new_lock() {
    ToyLock& lock = locks_.emplace_back();
    ThreadState& namer = threads_.empty() ? new_thread() : threads_.front();
    {
      Call call = call_by<Writer>(namer, Act::name, lock);
      record_name(call, std::to_string(locks_.size()), {});
    }
    Call call = call_by<Writer>(namer, Act::create, lock);
    record_init(call);
    return lock;
  }

  /// If the lock is taken, `meanwhile` runs, and the call times out unless that frees the lock.
  /// Returns where the lock is now held from.
  template <typename Family = Writer>
  [[gnu::noinline]] StackRef take(ThreadState& thread, ToyLock& lock,
                                  const Meanwhile& meanwhile = {}) {
    const auto block = [&] {
      if (meanwhile && (lock.has_writer || lock.readers > 0)) meanwhile();
      return Family::try_lock(&lock) == 0 ? 0 : ETIMEDOUT;
    };
    Call call = call_by<Family>(thread, Act::acquire, lock);
    acquire(
        call, Family::kMode, meanwhile ? Patience::until_deadline : Patience::none,
        [&] { return Family::try_lock(&lock); }, block);
    const Hold* const hold = thread.ledgers[0]->held.find(call.lock.address);
    return hold != nullptr ? hold->acquired_at : StackRef{};
  }

  static void drop(ThreadState& thread, ToyLock& lock) {
    Call call = call_by<Writer>(thread, Act::release, lock);
    release(call, [&] { return Writer::unlock(&lock); });
  }

  /// As mutrace.h does it: the wait stays open after the call.
  static void announce_wait(ThreadState& thread, ToyLock& lock) {
    Call call = call_by<Writer>(thread, Act::acquire, lock);
    mutrace::announce_wait(call, Mode::exclusive);
  }
  static void announce_taken(ThreadState& thread, ToyLock& lock) {
    ASSERT_EQ(Writer::try_lock(&lock), 0);
    Call call = call_by<Writer>(thread, Act::acquire, lock);
    record_acquired(call, Mode::exclusive, Patience::endless);
  }
  static void give_up(ThreadState& thread, ToyLock& lock) {
    Call call = call_by<Writer>(thread, Act::acquire, lock);
    end_announced_wait(call, Mode::exclusive, Wait::Phase::timed_out);
  }

  template <typename Family>
  static Call call_by(ThreadState& thread, Act act, ToyLock& lock) {
    return {thread, nullptr, act, [&] { return Family::describe(&lock); }, kCaller};
  }

  static Ref<Group> group_of(ToyLock& lock) { return stamped_group(Writer::describe(&lock)); }

  /// The sum, over all threads, of those of a lock's measures that are `wanted`.
  template <typename Measure, typename Wanted = bool (*)(Measure)>
  static Figure sum_of(
      ToyLock& lock, Wanted wanted = [](Measure) { return true; }) {
    Figure figure;
    for_each_ledger([&](Ledger& ledger) {
      settle_now(ledger);
      for (auto ref = ledger.sums.load(); ref; ref = arena[ref].next) {
        const Sum& sum = arena[ref];
        if (sum.key.group != group_of(lock) || !sum.key.is<Measure>() ||
            !wanted(sum.key.as<Measure>()))
          continue;
        figure.count += sum.count.load();
        figure.ms += static_cast<double>(sum.total.load().count) / kMillisecond.count;
      }
    });
    return figure;
  }
  static Figure waits(ToyLock& lock) { return sum_of<measure::Waits>(lock); }
  static Figure holds(ToyLock& lock) { return sum_of<measure::Holds>(lock); }
  static double blame(ToyLock& lock, StackRef place) {
    return sum_of<measure::Blame>(lock, [=](measure::Blame it) { return it.acquired_at == place; })
        .ms;
  }

  static std::uint64_t acquisitions(ToyLock& lock) {
    std::uint64_t count = 0;
    for_each_ledger([&](Ledger& ledger) {
      for (auto ref = ledger.sites.load(); ref; ref = arena[ref].next) {
        if (arena[ref].key.group() == group_of(lock)) count += arena[ref].acquisitions.load();
      }
    });
    return count;
  }

  static constexpr std::uintptr_t kCaller = 0x10001;

 private:
  std::deque<ThreadState> threads_;
  std::deque<ToyLock> locks_;
};

}  // namespace mutrace::test
