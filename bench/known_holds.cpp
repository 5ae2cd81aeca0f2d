// known_holds LOCK THREADS HOLD_US OUTSIDE_US SECONDS [blocking|crowded]
//
// Threads take turns with a lock whose hold has three parts, of 60, 30 and 10%. At the end it tells
// how many threads waited on average, and which part of the hold they waited behind.

#include <poll.h>
#include <semaphore.h>

#include <algorithm>
#include <shared_mutex>

#include "preload/common/ticks.hpp"
#include "tests/programs/own_locks.hpp"
#include "tests/programs/work.hpp"

namespace {

/// No call, which would be the holder's latest.
[[gnu::always_inline]] inline std::int64_t ticks() {
  return mutrace::read_clock(mutrace::ClockSource::cpu_counter).count;
}

/// When it was asked for, and when each part began and the last ended.
using Turn = std::array<std::int64_t, 5>;

std::int64_t steps_in_a_tenth = 0;
std::int64_t steps_outside = 0;
timespec time_blocked{};
std::atomic<bool> is_over = false;

#define SPIN(name, steps)                                                         \
  [[gnu::noinline, gnu::aligned(64)]] void name() {                               \
    for (std::int64_t left = (steps); left > 0; --left) asm volatile("# " #name); \
  }
SPIN(first_part, 6 * steps_in_a_tenth)
SPIN(second_part, 3 * steps_in_a_tenth)
SPIN(third_part, steps_in_a_tenth)
SPIN(outside, steps_outside)

FRAME void first_part_blocked() {
  ppoll(nullptr, 0, &time_blocked, nullptr);
  no_tail_call();
}

FRAME void take_turn(auto& lock, Turn& turn) {
  turn[0] = ticks();
  const std::lock_guard guard(lock);
  turn[1] = ticks();
  time_blocked.tv_nsec != 0 ? first_part_blocked() : first_part();
  turn[2] = ticks();
  second_part();
  turn[3] = ticks();
  third_part();
  turn[4] = ticks();
}

/// Sweeps through all arrivals, departures and changes of part in their order.
void tell_truth(const std::vector<std::vector<Turn>>& threads, std::int64_t length) {
  std::vector<std::pair<std::int64_t, std::size_t>> events;
  for (const std::vector<Turn>& turns : threads) {
    for (const Turn& turn : turns) {
      for (std::size_t i = 0; i < turn.size(); ++i) events.emplace_back(turn[i], i);
    }
  }
  std::ranges::sort(events);
  std::array<double, 5> behind{};
  std::size_t part = 0;
  std::int64_t waiters = 0;
  std::int64_t before = 0;
  for (const auto& [time, step] : events) {
    behind[part] += static_cast<double>(waiters * (time - before));
    before = time;
    waiters += step == 0 ? 1 : step == 1 ? -1 : 0;
    if (step != 0) part = step;
  }
  const double waited = behind[0] + behind[1] + behind[2] + behind[3] + behind[4];
  std::printf("%f %f %f %f\n", waited / static_cast<double>(length), behind[1] / waited,
              behind[2] / waited, behind[3] / waited);
}

void run(auto&& lock) {
  std::vector<std::vector<Turn>> turns(number_argument(1));
  for (std::vector<Turn>& own : turns) own.reserve(1 << 21);
  std::atomic<std::size_t> started = 0;
  const bool is_crowded = arguments.back() == "crowded";
  if (is_crowded) keep_to_one_cpu();
  std::thread others([=] {
    in_threads(is_crowded ? 2 : 0, [] {
      while (!is_over) {
      }
    });
  });
  std::thread timer([] {
    pause_for(std::chrono::seconds(number_argument(4)));
    is_over = true;
  });
  const std::int64_t start = ticks();
  in_threads(static_cast<int>(turns.size()), [&] {
    for (std::vector<Turn>& own = turns[started++]; !is_over; outside())
      take_turn(lock, own.emplace_back());
  });
  const std::int64_t length = ticks() - start;
  timer.join();
  others.join();
  tell_truth(turns, length);
}

}  // namespace

int main(int argc, char** argv) {
  arguments.assign(argv + 1, argv + argc);
  const std::int64_t per_us = steps_per_us();
  steps_in_a_tenth = per_us * number_argument(2) / 10;
  steps_outside = per_us * number_argument(3);
  if (arguments.back() == "blocking") time_blocked.tv_nsec = 600 * number_argument(2);

  static sem_t semaphore;
  sem_init(&semaphore, 0, 1);
  const std::map<std::string, void (*)()> locks{
      {"mutex", [] { run(std::mutex()); }},
      {"rwlock", [] { run(std::shared_mutex()); }},
      {"futex", [] { run(FutexMutex()); }},
      {"flag", [] { run(FlagLock()); }},
      {"semaphore", [] { run(Adapter<sem_t, sem_wait, sem_post>{&semaphore}); }},
      {"stream", [] { run(Adapter<FILE, flockfile, funlockfile>{stderr}); }}};
  locks.at(arguments.at(0))();
}
