#include "preload/state/clock.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>

namespace mutrace {
namespace {

using settings::Id;

/// Measured again each time that the process has doubled its age, as it gets more exact with that.
double tick_ns() {
  if (image.clock == ClockSource::monotonic || image.clock == ClockSource::set) return kPlainTickNs;
  if (real_now() >= this_process.tick_ns_valid_until.acquire()) {
    const ClockReading at = ClockReading::take(image.clock);
    this_process.tick_ns.store(at.tick_ns_since(image.started));
    this_process.tick_ns_valid_until.release(at.ticks + (at.ticks - image.started.ticks));
  }
  return this_process.tick_ns.load();
}

int ask_kernel_for_time(clockid_t clock, timespec* time) {
  return static_cast<int>(sys::call(SYS_clock_gettime, clock, time));
}

/// The figures so far are on the counter, so we stay with it.
Ticks read_closed_counter() {
  const sys::SignalsBlocked blocked;
  int mode = PR_TSC_ENABLE;
  if (sys::call(SYS_prctl, PR_GET_TSC, &mode) != 0 ||
      (mode != PR_TSC_ENABLE && (!sys::is_allowed(SYS_prctl, PR_SET_TSC, mode) ||
                                 sys::call(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE) != 0))) {
    // A filter has forbidden that too, so we go on at the rate that was last measured.
    const std::int64_t age_ns = read_nanoseconds(CLOCK_MONOTONIC) - image.started.monotonic_ns;
    return image.started.ticks + Ticks{static_cast<std::int64_t>(static_cast<double>(age_ns) /
                                                                 this_process.tick_ns.load())};
  }
  const Ticks ticks = read_clock(ClockSource::cpu_counter);
  if (mode != PR_TSC_ENABLE) sys::call(SYS_prctl, PR_SET_TSC, mode);
  return ticks;
}

}  // namespace

void do_without_counter() {
  tick_ns();
  clock_readers = {ask_kernel_for_time, read_closed_counter};
  if (image.clock == ClockSource::cpu_counter)
    std::atomic_ref(image.clock).store(ClockSource::closed_counter);
}

Ticks ticks_in(std::int64_t nanoseconds) {
  return {static_cast<std::int64_t>(static_cast<double>(nanoseconds) / tick_ns())};
}

std::uint64_t nanoseconds_in(Ticks length) {
  return static_cast<std::uint64_t>(static_cast<double>(std::max(length, Ticks{}).count) *
                                    tick_ns());
}

void note_window_for_child() {
  if (recording.header == nullptr) return;
  Lineage& lineage = this_process.lineage;
  lineage.has_window = true;
  lineage.is_paused = is_paused();
  lineage.schedule = recording.header->window.schedule();
}

void start_window(layout::Header& header) {
  const Lineage& lineage = this_process.lineage;
  const auto delay = static_cast<std::int64_t>(image.settings.number(Id::delay));
  const auto duration = static_cast<std::int64_t>(image.settings.number(Id::duration));
  const bool awaits_resume = image.settings.enabled(Id::paused);
  layout::Window::Schedule& schedule = header.window.schedule();
  if (lineage.has_window) {
    schedule = lineage.schedule;
  } else if (awaits_resume) {
    schedule.duration_ns.store(duration);
  } else {
    if (delay > 0) schedule.resume_ns.store(image.started.monotonic_ns + delay);
    if (duration > 0) schedule.pause_ns.store(image.started.monotonic_ns + delay + duration);
  }
  if (lineage.has_window ? lineage.is_paused : awaits_resume || delay > 0) {
    header.window.pause(header.process.started.ticks);
  }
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
    return std::max({at.ticks - overdue, header.process.started.ticks, recording.took_over.load()});
  });
  if (header.window.next_change_ns() == 0) recording.keeps_schedule.store(0);
}

void watch_reporter(Ticks at) {
  if (recording.reporter.acquire() != ReporterState::running) return;
  layout::Header& header = *recording.header;
  if (header.window.is_dozing()) {
    header.beat.advance(at);
    header.window.set_dozing(false);
    wake_reporter();
  }
  const bool is_silent = header.handshake.has_dead_reporter() || header.beat.is_overdue(at);
  const std::uint32_t before = is_silent ? 0 : 1;
  if (recording.has_no_beat.load() != before ||
      !recording.has_no_beat.replace_if(before, 1 - before)) {
    return;
  }
  if (is_silent) header.beat.count_silence(at);
  header.beat.has_stand_in.store(is_silent ? 1 : 0);
  recording.took_over.store(real_now());
  recording.keeps_schedule.release(is_silent && header.window.next_change_ns() != 0 ? 1 : 0);
  open_recording();
}

}  // namespace mutrace
