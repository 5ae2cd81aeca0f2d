#include "preload/process/clock.hpp"

#include <algorithm>

namespace mutrace {
namespace {

using settings::Id;

/// Measured again each time that the process has doubled its age, as it gets more exact with that.
double tick_ns() {
  static constinit Shared<double> length{};
  static constinit Shared<Ticks> valid_until{};
  if (read_clock(image.clock) >= valid_until.acquire()) {
    const ClockReading at = ClockReading::take(image.clock);
    length.store(at.tick_ns_since(image.started));
    valid_until.release(at.ticks + (at.ticks - image.started.ticks));
  }
  return length.load();
}

}  // namespace

Ticks ticks_in(std::int64_t nanoseconds) {
  return {static_cast<std::int64_t>(static_cast<double>(nanoseconds) / tick_ns())};
}

std::uint64_t nanoseconds_in(Ticks length) {
  return static_cast<std::uint64_t>(static_cast<double>(std::max(length, Ticks{}).count) *
                                    tick_ns());
}

void start_window(layout::Header& header) {
  // The times are those of the image, so that the workers of a server share one window.
  const settings::Values& values = image.settings;
  const auto opens =
      image.started.monotonic_ns + static_cast<std::int64_t>(values.number(Id::delay));
  const auto closes = opens + static_cast<std::int64_t>(values.number(Id::duration));
  const bool has_delay = values.number(Id::delay) > 0;
  if (has_delay || values.enabled(Id::paused)) header.window.pause(header.process.started.ticks);
  header.window.schedule().resume_ns.store(has_delay && !values.enabled(Id::paused) ? opens : 0);
  header.window.schedule().pause_ns.store(values.given(Id::duration) ? closes : 0);
  recording.keeps_schedule.store(header.window.next_change_ns() != 0 ? 1 : 0);
}

void follow_schedule() {
  layout::Header& header = *recording.header;
  // The coarse clock is cheap, but lags. An idle program notices later still, and then dates the
  // change back as far as nothing can have been recorded.
  header.window.follow_schedule(read_nanoseconds(CLOCK_MONOTONIC_COARSE), [&](std::int64_t due_ns) {
    constexpr std::int64_t kCoarsestNs = 10'000'000;
    const ClockReading at = ClockReading::take(image.clock);
    const Ticks overdue =
        ticks_in(std::max<std::int64_t>(at.monotonic_ns - due_ns - kCoarsestNs, 0));
    return std::max(at.ticks - overdue, header.process.started.ticks);
  });
  if (header.window.next_change_ns() == 0) recording.keeps_schedule.store(0);
}

}  // namespace mutrace
