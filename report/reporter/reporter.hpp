#pragma once

#include "report/reporter/entrance.hpp"

namespace mutrace {

/// The life of a reporter that the library has started, with the descriptors of layout.hpp: keeps
/// the beat while its processes run, and reports when one asks or is found to be gone.
int be_reporter();

/// Returns when all who have come have ended, and their reports are out.
void serve(Guest first, Descriptor door);

}  // namespace mutrace
