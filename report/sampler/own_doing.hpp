#pragma once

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
  bool may_have_caused(const SeenWait& seen);
  /// May sleep for a moment.
  void end_round();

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

  bool has_displaced_holder(const SeenWait& seen);
  bool is_doubted(Habit& habit) const;
  void try_hold(const Trial& trial);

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
