#pragma once

#include <string>

#include "report/model/lock.hpp"

namespace mutrace {

/// A row's figures for a table: `~` before an estimate, and `-` for what cannot be known.
struct Cells {
  explicit Cells(const Lock& lock);

  std::string waited;
  std::string wall;
  std::string longest;
  std::string held;
  std::string locked;
  std::string changed;
  std::string contended;
  std::string waits;
  std::string timeouts;
};

}  // namespace mutrace
