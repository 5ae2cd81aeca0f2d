#pragma once

// Finding the locks and the code of one run in another.

#include <optional>
#include <string>
#include <vector>

#include "report/judge/report.hpp"

namespace mutrace {

/// One of the profiles that are compared.
struct Trial {
  /// The module at this path, if it has a build id and `other` has the same build.
  [[nodiscard]] const Module* shared_with(const Trial& other, const std::string& path) const;

  Report profile;
  /// By the user's count. Zero if there is none.
  double work;
};

/// What showed that two rows are one lock, the surest first.
enum class Pairing { offset, name, origin, users, guess };

struct Match {
  LockId before;
  Pairing pairing;
};

/// For each lock of `after`, the same lock in `before`, if it is there.
///
/// Code of the same build goes by its offsets. A rebuild moves those, and lines too. A named lock
/// then goes by its name, and any other by the functions on its origin's stack. Those that are
/// alike in this pair off by the functions that wait for them and hold them, or else in the order
/// of their lines. Those functions also match what is left: a first use varies from run to run, and
/// an init may become a tail call.
std::vector<std::optional<Match>> match_locks(const Trial& before, const Trial& after);

}  // namespace mutrace
