#pragma once

#include <functional>

#include "report/sampler/rounds.hpp"

namespace mutrace {

/// Rests for so long, and returns whether to go on. `is_idle` is as in Sampler.
using Rest = std::function<bool(Kernel::Length, bool is_idle)>;

/// Takes rounds and looks at holders, each at its pace, and then a last look.
void keep_looking(Kernel& kernel, Rounds& rounds, std::uint64_t rate, const Rest& rest_for);

}  // namespace mutrace
