#pragma once

// Which rows a table shows, and in what order.

#include <cstddef>
#include <vector>

#include "preload/common/settings/values.hpp"
#include "report/analysis/places.hpp"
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
/// The semaphores, barriers and futexes that a thread slept on.
TableRows select_other_sleep(const Profile& profile, const settings::Values& settings,
                             Defaults defaults);

/// For the exports.
std::vector<LockId> select_for(View view, const Profile& profile, const settings::Values& settings);

}  // namespace mutrace
