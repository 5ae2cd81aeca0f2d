#pragma once

#include <cmath>

#include "report/sampler/futex_waits.hpp"

namespace mutrace {

/// Tells the waits that the sampler itself may have caused.
///
/// Where no CPU is idle, a round takes one from some thread. If that holds a lock that is taken
/// every few microseconds, the others run into it at once, and the round finds waiting that is not
/// there between rounds. Behind long holds, the waiters were there before us.
class OwnDoing {
 public:
  OwnDoing(Roster& roster, FutexWaits& waits) : roster_(roster), waits_(waits) {}

  void begin_round() { began_ = roster_.kernel.now(); }
  /// For a wait that is new in this round. Outside a round, nothing is suspect.
  bool may_have_caused(const SeenWait& seen) {
    // Nobody is woken by a holder that we keep from running.
    if (seen.is_woken || seen.awaited.seen_as() < layout::Futex::glibc_lock) return false;
    const auto [known, is_new] = doubted_.try_emplace(seen.wait.address);
    if (is_new)
      known->second = has_displaced_holder(seen) && is_doubted(habits_[seen.wait.address]);
    return known->second;
  }

  /// May sleep for a moment.
  void end_round() {
    if (trial_) try_hold(*trial_);
    trial_.reset();
    began_.reset();
    doubted_.clear();
    ++round_;
    constexpr std::size_t kMostLocks = 4096;
    if (habits_.size() >= kMostLocks) habits_.clear();
  }

 private:
  /// What the rounds that displaced a lock's holder have shown.
  struct Habit {
    double share_of_long_holds = 0;
    double share_of_rounds = 0;
    std::uint64_t latest_round = 0;
    double credit = 0;
  };
  struct Trial {
    SeenWait seen;
    pid_t holder = 0;
    std::uint64_t holders_runs = 0;
  };

  bool has_displaced_holder(const SeenWait& seen) {
    WatchedThread* const holder = waits_.holder_of(seen.awaited);
    if (holder == nullptr || !began_) return false;
    const Readiness readiness = holder->task.readiness();
    if (!readiness.lacks_cpu_after(holder->task.runs()) || !holder->task.made_way_for_us(*began_))
      return false;
    trial_ = {seen, holder->task.tid(), readiness.switches};
    return true;
  }

  /// Without us, a brief hold has a waiter about as often as the lock is taken, which is as often
  /// as we displace its holder.
  bool is_doubted(Habit& habit) const {
    constexpr double kTelling = 0.15;
    constexpr double kWeight = 1.0 / 32;
    habit.share_of_rounds *=
        std::pow(1 - kWeight, round_ - std::exchange(habit.latest_round, round_));
    habit.share_of_rounds += kWeight;
    if (habit.share_of_long_holds >= kTelling) return false;
    habit.credit += habit.share_of_rounds;
    if (habit.credit < 1) return true;
    habit.credit -= 1;
    return false;
  }

  /// A hold is long if it goes on after its thread has had the CPU back.
  void try_hold(const Trial& trial) {
    constexpr double kWeight = 0.2;
    roster_.kernel.sleep_for(std::chrono::microseconds(20));
    WatchedThread* const holder = roster_.find(trial.holder);
    WatchedThread* const waiter = roster_.find(trial.seen.wait.tid);
    if (holder == nullptr || waiter == nullptr || holder->task.runs() == trial.holders_runs) return;
    const bool is_long = waits_.holder_of(trial.seen.awaited) == holder &&
                         waiter->is_still_in(trial.seen) &&
                         waiter->task.stance().kind == Stance::Kind::blocked;
    double& share = habits_[trial.seen.wait.address].share_of_long_holds;
    share += ((is_long ? 1 : 0) - share) * kWeight;
  }

  Roster& roster_;
  FutexWaits& waits_;
  std::optional<Kernel::Instant> began_;
  /// These go by the lock's address, and the first is of the present round.
  std::map<std::uint64_t, bool> doubted_;
  std::map<std::uint64_t, Habit> habits_;
  std::optional<Trial> trial_;
  std::uint64_t round_ = 0;
};

}  // namespace mutrace
