#include "report/sampler/rounds.hpp"

namespace mutrace {

void keep_looking(Kernel& kernel, Rounds& rounds, std::uint64_t rate, const Rest& rest_for) {
  Pace pace(rate);
  HolderPace holder_pace(rate);
  SpareCpu spare_cpu(rounds.cpus());
  auto last_round = kernel.now();
  auto last_look = last_round;
  Pace::Length planned{};
  // Each of the two pays for the wake-ups that it causes.
  auto cost_since_last = [&kernel, last = kernel.own_cpu_time()]() mutable {
    const auto before = std::exchange(last, kernel.own_cpu_time());
    return last - before;
  };
  const auto look_at_holders = [&] {
    const auto now = kernel.now();
    if (!holder_pace.is_due(now - last_look)) return;
    const Pace::Length passed = now - std::exchange(last_look, now);
    const double waiters = rounds.look_at_holders(passed, std::exchange(planned, {}));
    holder_pace.note_look(passed, cost_since_last(), waiters);
  };
  for (bool goes_on = true; goes_on;) {
    const bool is_idle = rounds.look_around() && !holder_pace.is_needed();
    const bool may_doze = is_idle && !rounds.has_open_waits();
    const auto now = kernel.now();
    const auto rest =
        pace.rest_after(now - std::exchange(last_round, now), cost_since_last(), is_idle);
    const int parts =
        holder_pace.parts_of(rest, holder_pace.is_needed() && spare_cpu.is_there(kernel));
    for (int part = 0; part < parts && goes_on; ++part) {
      planned += rest / parts;
      goes_on = rest_for(rest / parts, may_doze);
      // Straight after a rest, as the program is not as it would have been once we have had a CPU.
      if (goes_on) look_at_holders();
    }
  }
  rounds.finish();
}

}  // namespace mutrace
