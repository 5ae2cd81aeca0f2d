#pragma once

// The clock of the figures, and whether they are being recorded: see layout::Window.

#include <cstdint>

#include "preload/state/process.hpp"

namespace mutrace {

/// The clock that runs on through a pause.
inline Ticks real_now() {
  return image.clock == ClockSource::set ? this_process.set_time : read_clock(image.clock);
}

/// For a process that is about to forbid itself the CPU's counter, which glibc's clocks read too.
void do_without_counter();

/// For a pthread_atfork prepare handler.
void note_window_for_child();

/// Sets a new arena's window as the parent's was, or else as the settings have it.
void start_window(layout::Header& header);

/// For a process that has a schedule, and no reporter to keep it.
void follow_schedule();

/// Wakes a reporter that dozes. Takes over the beat and the schedule from a reporter that has died
/// or fallen silent, and hands them back to one that runs again. The quick path is closed in
/// between.
void watch_reporter(Ticks at);

/// The process must have an arena, here and below.
[[gnu::always_inline]] inline bool is_paused() {
  if (recording.keeps_schedule.load() != 0) [[unlikely]] {
    follow_schedule();
  }
  return recording.header->window.is_paused();
}

inline Ticks now() {
  if (recording.keeps_schedule.load() != 0) [[unlikely]] {
    follow_schedule();
  }
  return recording.header->window.time_at(real_now());
}

Ticks ticks_in(std::int64_t nanoseconds);
std::uint64_t nanoseconds_in(Ticks length);

}  // namespace mutrace
