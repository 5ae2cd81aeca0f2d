#pragma once

#include <optional>
#include <vector>

#include "report/analysis/inside.hpp"

namespace mutrace {

/// Waiting over the length of the run: the mean number of threads that were waiting.
inline double load_of(Nanoseconds wait, const Profile& profile) {
  return share_of(wait, profile.runtime);
}

struct Change {
  enum class Verdict { worse, appeared, better, went, same };

  Verdict verdict{};
  std::optional<LockId> before;
  std::optional<LockId> after;
  double load_before = 0;
  double load_after = 0;

  [[nodiscard]] double growth() const { return load_after - load_before; }
};

/// What the holders of one lock were doing in either run, with all that it calls.
struct InsideChange {
  /// From the later run if it has it.
  InsidePart part;
  bool is_from_after = false;
  /// Empty where that run has too few samples.
  std::optional<double> load_before;
  std::optional<double> load_after;
};

/// Two runs, lock by lock. Loads are compared, so that the runs may be of any lengths.
struct Comparison {
  Comparison(const Profile& earlier, const Profile& later);

  const Profile& before;
  const Profile& after;
  /// Of all locks together.
  Change total;
  /// By verdict, and then the largest first.
  std::vector<Change> changes;

  /// Those by a tenth of the lock's waiting or more, the largest first.
  [[nodiscard]] std::vector<InsideChange> changes_inside(const Change& change,
                                                         const Wrappers& of_before,
                                                         const Wrappers& of_after) const;
};

}  // namespace mutrace
