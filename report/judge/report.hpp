#pragma once

// The fourth stage: what the figures say. Renderers only word it.

#include <array>
#include <optional>
#include <vector>

#include "report/names/places.hpp"

namespace mutrace {

/// Sleep that is in no lock's figures, and that nothing shows to be idle.
struct Queue {
  enum class Doubt {
    /// The sleepers are woken by threads that sleep at the same place at other times.
    peers,
    /// They wake the next in their turn, or a function on either side is named for locking.
    like_lock,
    /// A futex or a System V semaphore of which nothing is known.
    unclear,
    /// Brief sleeps or yields, again and again.
    retries,
    /// A system call that waits for no input, or a page fault.
    kernel,
    /// Retries that are all that one thread does. They get one line, and no finding.
    lone_poller,
  };
  /// The kind of its finding, for each of those.
  static constexpr std::array kFindings{"woken_by_peers", "woken_like_a_lock", "unclear_waits",
                                        "retried_waits", "blocked_in_kernel"};

  Doubt doubt{};
  /// The rows that have this sleep, the one with most of it first.
  std::vector<SleepId> rows;
  Time wait;
  std::vector<Place> sleepers;
  /// Their waiting sums to that of the whole rows.
  std::vector<Place> wakers;
};

/// What may hide waiting for a lock from all figures.
enum class Gap {
  // Runtimes whose own locks cannot be seen, or be told from idle sleep.
  go,
  tokio,
  postgres,
  apache,
  java,
  python,
  /// A reader that a lone writer keeps waiting sleeps as a consumer does. Only names tell.
  nameless,
  spinning_tries,
  lone_poller,
  /// Sampling::state says why.
  no_sampler,
  no_clocks,
  sampler_held_up,
  sampler_slow,
  attached,
};

/// What keeps threads stuck for good, beside the profile's deadlocks.
struct Hang {
  /// The holds that no thread is left to end.
  std::vector<Pending> abandoned;
  /// No cause is known, but no thread is left that could wake another.
  bool is_standstill = false;
  /// Those that are stuck behind all that.
  std::vector<Pending> other_waits;
  std::vector<Join> other_joins;
  std::size_t threads = 0;
};

struct Report : Profile {
  /// A hung program gets no advice on its speed.
  std::optional<Hang> hang;
  /// Each of `lock_orders` that is not excused, once; the surest first.
  std::vector<LockOrder> orders;
  /// In the order of their locks.
  std::vector<Finding> findings;
  /// Those with enough sleep to matter, the longest first.
  std::vector<Queue> queues;
  std::optional<Queue> lone_poller;
  std::vector<Gap> gaps;
  /// How many CPUs stood idle while threads waited, on average. Empty if that is not known, or
  /// there was little waiting.
  std::optional<double> idle_cpus;
  /// The CPU time in lock calls, if that is enough to matter.
  std::optional<Time> call_cpu;

  [[nodiscard]] bool could_have_deadlocked() const {
    return !orders.empty() && orders[0].doubt == LockOrder::Doubt::none;
  }
};

/// Apache's idle workers queue for it, while its holder waits for a connection.
bool is_accept_mutex(const Profile& profile, const Lock& lock);

Report judge(Profile profile);

/// Gives a profile the cycles among its open waits, holds and joins, and drops the joins that do
/// not matter. A wait with a deadline is in no cycle, unless it only begins again.
void find_hangs(Profile& profile);
std::optional<Hang> hang_in(const Profile& profile);
void judge_hang(Report& report, const Hang& hang);
/// For processes that were sampled side by side, each of which shows only its own steps of a cycle.
/// The first lists those as deadlocks, so that they come through a merge. The second joins them.
void add_open_ends(Profile& profile);
void join_open_ends(std::vector<Deadlock>& deadlocks);
std::vector<Pending> waits_behind(const Profile& profile, const Pending& hold);

/// Marks the cycles in the order of locks that the user's `patterns` name.
void excuse_orders(Profile& profile, std::string_view patterns);
/// Gives a report its `orders`, each with its finding.
void judge_orders(Report& report);

/// All of them, however small.
std::vector<Queue> find_queues(const Profile& profile);

/// Gives a report those that matter, each with its finding.
void list_queues(Report& report, std::vector<Queue> queues);

/// Empty if the run has no clocks.
std::optional<ThreadTime> account_for_time(const Profile& profile,
                                           const std::vector<Queue>& queues);

std::optional<double> idle_cpus_while_waiting(const Report& report);

/// Gives a report its `call_cpu`, and the findings on that.
void judge_calls(Report& report);

/// Gives a report that has all else its gaps and its verdict.
void give_verdict(Report& report);

}  // namespace mutrace
