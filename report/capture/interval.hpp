#pragma once

// The figures of an interval are those at its end, less those at its start. The recorder knows
// nothing of this, so any number of readers may watch one process.

#include "report/capture/reading.hpp"

namespace mutrace {

/// What was added between two readings. A wait or hold that began before the first counts from
/// there on. The longest of a sum is its mean, unless it set a record.
Reading interval_between(const Reading& earlier, const Reading& later);

}  // namespace mutrace
