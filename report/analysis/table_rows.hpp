#pragma once

// Which rows a table shows, and in what order.

#include <cstddef>
#include <vector>

#include "preload/common/settings/values.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// The classic report has the original's filters and orders wherever the user gives none.
/// The exports have no limit on rows unless the user gives one.
enum class Defaults { ours, classic, unlimited };

struct TableRows {
  std::vector<LockId> shown;
  /// Left out by a filter, and by the limit on rows.
  std::vector<LockId> filtered;
  std::vector<LockId> beyond;
};

TableRows select_locks(const Profile& profile, const settings::Values& settings, Defaults defaults);
TableRows select_conditions(const Profile& profile, const settings::Values& settings,
                            Defaults defaults);
/// Those that a thread slept on.
TableRows select_semaphores_and_barriers(const Profile& profile, const settings::Values& settings,
                                         Defaults defaults);

}  // namespace mutrace
