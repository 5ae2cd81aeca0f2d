#pragma once

// The runs before a change against those after it, lock by lock.
//
// A lock that is always taken makes threads wait the same in each second, however much work passes
// through it. So the verdict is on the cost: what a run would have waited for as much work as those
// before did.

#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "report/compare/matching.hpp"
#include "report/compare/spread.hpp"
#include "report/rows/narrow.hpp"

namespace mutrace {

/// Waiting over the length of the run: the mean number of threads that were waiting.
inline double load_of(Nanoseconds wait, const Profile& profile) {
  return share_of(wait, profile.runtime);
}

inline double as_number(Nanoseconds time) { return static_cast<double>(time.count()); }

/// A mean of counts or nanoseconds, for those who print it.
inline std::uint64_t whole(double number) {
  return scaled(Nanoseconds(1), std::round(number)).count();
}

/// One lock in all the runs, their sleep that is not explained, or all that together. Times are in
/// nanoseconds.
struct Change {
  /// It is `unclear` where the verdict hangs on how much work was done, which nobody has told us,
  /// or on figures that were lost.
  enum class Verdict { worse, appeared, better, went, same, unclear };
  /// What stands for work.
  enum class Unit { given, acquisition, second };

  /// For each run.
  std::vector<std::optional<LockId>> locks;
  /// For each run, what turns its waiting into a cost.
  std::vector<double> scales = {};
  /// The least sure one between any of the runs.
  Pairing pairing{};
  Verdict verdict{};
  Unit unit{};
  /// Of the waiting, in the least sure run.
  Certainty certainty{};
  Sides work = {};
  Sides cost = {};
  Sides wait = {};
  Sides load = {};
  /// Their number, in the runs that know it.
  Sides waits = {};
  /// Of a single lock.
  Sides acquired = {};
  Sides contended = {};
  /// The cost has changed by more than noise.
  bool is_real = false;
};

struct Comparison {
  /// The first `before` runs are of that side. Either all runs have a count of their work, or none.
  Comparison(std::vector<Trial> all, std::size_t before);

  std::vector<Trial> runs;
  std::size_t runs_before;
  Sides lengths;
  /// It may be for locks, and a change can move waiting into it or out of it.
  Change unexplained;
  /// Its `work` is the user's count, or else that of the counted lock with the most waiting after.
  Change total;
  /// The largest change of cost first.
  std::vector<Change> changes;

  [[nodiscard]] std::size_t runs_after() const { return runs.size() - runs_before; }
  [[nodiscard]] bool lacks_figures() const;

  /// Of the runs for which `value_in` has one.
  [[nodiscard]] Sides figure(
      const std::function<std::optional<double>(std::size_t run)>& value_in) const;
  /// Its work over the length of the run. Empty unless every run has it.
  [[nodiscard]] Sides pace_of(const Change& change) const;

  /// The run of one side in which the lock had the most waiting, if any has it.
  [[nodiscard]] std::optional<std::size_t> best_run(const Change& change, bool after) const;
  /// That after, or else that before.
  [[nodiscard]] std::size_t latest_run(const Change& change) const;
  [[nodiscard]] const Lock* lock_in(std::size_t run, const Change& change) const;

  /// A millisecond in each second is what any two runs differ by.
  [[nodiscard]] double least_cost() const { return lengths.mean_before() / 1000; }
  /// Whether its cost, or if that is unclear its total, has grown by a twentieth of all or more.
  [[nodiscard]] bool is_worse(const Change& change) const;
};

/// A lock that is asked for by its name in one run is meant in all, whatever it is called there.
std::vector<Narrowing> narrowings_for(const std::vector<Trial>& runs, std::size_t runs_before,
                                      const Narrowing& asked);

}  // namespace mutrace
