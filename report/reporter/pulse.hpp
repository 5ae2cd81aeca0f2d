#pragma once

// The reporter is the recording's timekeeper, even while it is busy with a report.

#include "preload/common/layout.hpp"

namespace mutrace {

/// Advances the beat, and opens and closes the window when that is due. Async-signal-safe.
void keep_time(layout::Header& header, ClockSource clock);

/// While one lives, a timer keeps time and shows the waiting program that we are at work.
class Pulse {
 public:
  Pulse(layout::Header& header, ClockSource clock);
  ~Pulse();
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;
};

}  // namespace mutrace
