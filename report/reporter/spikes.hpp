#pragma once

#include <algorithm>
#include <utility>

#include "report/capture/arena_view.hpp"

namespace mutrace {

/// Tells when a wait has passed the timeline's trigger. A thread flags a wait that has ended; one
/// that goes on, as in a deadlock, we have to look for.
class Spikes {
 public:
  explicit Spikes(std::span<std::byte> arena) : arena_(arena) {}

  /// True at most once a second, unless `is_last`, so that a storm does not keep us writing.
  bool take(bool is_last = false) {
    constexpr std::int64_t kQuietNs = 1'000'000'000;
    constexpr std::int64_t kSearchPeriodNs = 100'000'000;
    if (trigger_ns_ == 0) return false;
    const std::int64_t now = read_nanoseconds(CLOCK_MONOTONIC);
    if (now < quiet_until_ns_ && !is_last) return false;
    bool is_due =
        reinterpret_cast<layout::Header*>(arena_.data())->timeline.was_triggered.replace_if(1, 0);
    if (is_due || is_last || now >= next_search_ns_) {
      next_search_ns_ = now + kSearchPeriodNs;
      is_due = has_new_open_wait() || is_due;
    }
    if (is_due) quiet_until_ns_ = now + kQuietNs;
    return is_due;
  }

 private:
  bool has_new_open_wait() {
    ArenaView view(arena_);
    const layout::Header header = view.header();
    const ClockReading now = ClockReading::take(process_.clock);
    const double tick_ns = now.tick_ns_since(process_.started);
    Ticks latest = told_;
    view.for_each(header.threads.load(), [&](auto, const layout::Thread& thread) {
      for (const layout::Wait& wait : thread.waits) {
        if (wait.phase.load() == layout::Wait::Phase::none ||
            wait.role.load() == layout::Wait::Role::nested)
          continue;
        if (const auto group = view.read(wait.group.load()); !group || !is_known_lock(*group))
          continue;
        // A wait that has ended stays here until its thread unlocks.
        const Ticks length =
            elapsed(wait.start.load(), wait.end_or(header.window.time_at(now.ticks)));
        if (static_cast<double>(length.count) * tick_ns >= static_cast<double>(trigger_ns_))
          latest = std::max(latest, wait.start.load());
      }
    });
    return std::exchange(told_, latest) != latest;
  }

  std::span<std::byte> arena_;
  layout::Process process_ = ArenaView(arena_).header().process;
  std::uint64_t trigger_ns_ = ArenaView(arena_).header().timeline.trigger_ns;
  std::int64_t quiet_until_ns_ = 0;
  std::int64_t next_search_ns_ = 0;
  /// The start of the latest open wait that has been told of.
  Ticks told_{};
};

}  // namespace mutrace
