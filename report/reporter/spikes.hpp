#pragma once

#include "report/capture/arena_view.hpp"

namespace mutrace {

/// Tells when a wait has passed the timeline's trigger. A thread flags a wait that has ended; one
/// that goes on, as in a deadlock, we have to look for.
class Spikes {
 public:
  explicit Spikes(std::span<std::byte> arena) : arena_(arena) {}

  /// True at most once a second, unless `is_last`, so that a storm does not keep us writing.
  bool take(bool is_last = false);

 private:
  bool has_new_open_wait();

  std::span<std::byte> arena_;
  layout::Process process_ = ArenaView(arena_).header().process;
  std::uint64_t trigger_ns_ = ArenaView(arena_).header().timeline.trigger_ns;
  std::int64_t quiet_until_ns_ = 0;
  std::int64_t next_search_ns_ = 0;
  /// The start of the latest open wait that has been told of.
  Ticks told_{};
};

}  // namespace mutrace
