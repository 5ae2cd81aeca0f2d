#include "preload/process/clock.hpp"

#include <algorithm>
#include <optional>

namespace mutrace {
namespace {

using settings::Id;

struct Plan {
  bool is_paused;
  layout::Window::Schedule schedule;
};

/// The parent's at the fork, so that the workers of a server share its window.
constinit std::optional<Plan> inherited;

Plan plan_in_settings() {
  const settings::Values& values = image.settings;
  const auto delay = static_cast<std::int64_t>(values.number(Id::delay));
  const auto duration = static_cast<std::int64_t>(values.number(Id::duration));
  Plan plan{delay > 0 || values.enabled(Id::paused), {}};
  if (values.enabled(Id::paused)) {
    plan.schedule.duration_ns.store(duration);
  } else {
    if (delay > 0) plan.schedule.resume_ns.store(image.started.monotonic_ns + delay);
    if (duration > 0) plan.schedule.pause_ns.store(image.started.monotonic_ns + delay + duration);
  }
  return plan;
}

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

void note_window_for_child() {
  if (recording.header != nullptr)
    inherited = Plan{is_paused(), recording.header->window.schedule()};
}

void start_window(layout::Header& header) {
  const Plan plan = inherited ? *inherited : plan_in_settings();
  if (plan.is_paused) header.window.pause(header.process.started.ticks);
  header.window.schedule() = plan.schedule;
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
