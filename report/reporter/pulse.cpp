#include "report/reporter/pulse.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>

namespace mutrace {
namespace {

using layout::Beat;

struct {
  layout::Header* header;
  ClockSource clock;
  std::int64_t ticks;
} state{};

void set_timer(suseconds_t period) {
  const itimerval timer{{0, period}, {0, period}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void tick(int /*signal*/) {
  // No reporter outlives its work, even if that is stuck.
  constexpr std::int64_t kLongestWorkNs = 15 * 60'000'000'000;
  if (++state.ticks > kLongestWorkNs / Beat::kPeriodNs) _exit(1);
  state.header->handshake.pulse.add(1);
  keep_time(*state.header, state.clock);
}

}  // namespace

void keep_time(layout::Header& header, ClockSource clock) {
  layout::Window& window = header.window;
  if (header.handshake.ended == Ticks{}) {
    window.follow_schedule(read_nanoseconds(CLOCK_MONOTONIC),
                           [&](std::int64_t) { return read_clock(clock); });
  }
  if (!window.is_paused()) header.beat.advance(window.time_at(read_clock(clock)));
}

Pulse::Pulse(layout::Header& header, ClockSource clock) {
  state = {&header, clock, 0};
  struct sigaction action {};
  action.sa_handler = tick;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  set_timer(Beat::kPeriodNs / 1000);
}

Pulse::~Pulse() { set_timer(0); }

}  // namespace mutrace
