#pragma once

#include <vector>

#include "report/analysis/narrow.hpp"

namespace mutrace {

/// Groups the rows of all runs in one way, and leaves the same part of each. The first
/// `runs_before` are of that side.
void make_comparable(std::vector<Profile>& profiles, std::size_t runs_before,
                     const Narrowing& asked);

}  // namespace mutrace
