#pragma once

#include "preload/entry/export.hpp"
#include "preload/locks/family.hpp"

namespace mutrace {

/// Calls a function that takes a clock and a deadline. glibc has these from 2.30 on, but a program
/// that asks finds our export of one in any case. Then `timed` does the work, by its own clock.
template <typename Clocked, typename Timed, typename... Objects>
int call_by_clock(const Clocked& clocked, const Timed& timed, clockid_t timeds_clock,
                  clockid_t clock, const timespec* deadline, Objects*... objects) {
  if (clocked.exists()) return clocked(objects..., clock, deadline);
  constexpr long kSecond = 1'000'000'000;
  constexpr long kNever = kSecond * kSecond;
  timespec moved = is_lock_clock(clock) ? *deadline : timespec{0, -1};
  if (clock != timeds_clock && is_valid_deadline(clock, &moved) && moved.tv_sec < kNever) {
    timespec from{};
    timespec to{};
    glibc_clock_gettime(clock, &from);
    glibc_clock_gettime(timeds_clock, &to);
    const long nanoseconds = moved.tv_nsec + to.tv_nsec - from.tv_nsec + kSecond;
    moved = {moved.tv_sec + to.tv_sec - from.tv_sec - 1 + nanoseconds / kSecond,
             nanoseconds % kSecond};
  }
  return timed(objects..., &moved);
}

}  // namespace mutrace
