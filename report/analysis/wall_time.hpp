#pragma once

#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// The time with at least one waiter, and when the waiting was.
struct Wall {
  Nanoseconds time{};
  bool is_estimated = false;
  Series waiting;

  static Wall of(const Lock& lock) { return {lock.wall, lock.wall_estimated, lock.over_time}; }
};

/// For parts that were measured apart. Within each step of the run they are taken to be
/// independent.
Wall unite(const std::vector<Wall>& parts, const Profile& profile);

}  // namespace mutrace
