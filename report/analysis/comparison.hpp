#pragma once

#include <optional>
#include <vector>

#include "report/model/profile.hpp"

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

/// Two runs, lock by lock. Loads are compared, so that the runs may be of any lengths.
struct Comparison {
  Comparison(const Profile& earlier, const Profile& later);

  const Profile& before;
  const Profile& after;
  /// Of all locks together.
  Change total;
  /// By verdict, and then the largest first.
  std::vector<Change> changes;
};

}  // namespace mutrace
