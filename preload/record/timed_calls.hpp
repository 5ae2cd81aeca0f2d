#pragma once

#include <array>
#include <cstdint>

#include "preload/common/layout.hpp"

namespace mutrace {

/// A thread's latest run of timed lock calls: see call_timing.hpp.
struct TimedCalls {
  struct Entry {
    layout::Ref<layout::Site> site;
    layout::measure::CallTime::End end;
    Ticks length;
  };
  std::array<Entry, 12> entries;
  std::uint32_t count;
  bool are_due;
  Ticks planned_at;
};

}  // namespace mutrace
