// Scenarios that stop at each step until the test has looked, paused or resumed; and those whose
// timeline is known.

#include <fcntl.h>
#include <sys/wait.h>

#include <sys/prctl.h>
#include <array>
#include <csignal>
#include <mutex>

#include "preload/include/mutrace.h"
#include "tests/programs/scenario.hpp"

pthread_mutex_t early_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t middle_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t late_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t the_spinlock;

FRAME void victim(pthread_mutex_t& mutex, const char* name) {
  pthread_setname_np(pthread_self(), name);
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  no_tail_call();
}

std::thread kept_waiting(pthread_mutex_t& mutex, const char* name = "victim") {
  return blocked_on(mutex, [&mutex, name] { victim(mutex, name); });
}

FRAME void culprit(pthread_mutex_t& mutex, std::chrono::nanoseconds hold,
                   const char* name = "victim") {
  pthread_mutex_lock(&mutex);
  std::thread waiter = kept_waiting(mutex, name);
  pause_for(hold);
  pthread_mutex_unlock(&mutex);
  waiter.join();
}

SCENARIO(phases) {
  for (pthread_mutex_t* const mutex : {&early_mutex, &middle_mutex, &late_mutex}) {
    lock_times(*mutex, 5000);
    lock_times(early_mutex, 100);
    culprit(*mutex, 20ms);
    step();
  }
}

SCENARIO(busy) {
  std::thread(step).detach();
  for (;;) {
    culprit(early_mutex, 5ms);
    lock_times(late_mutex, 1000);
  }
}

/// A wait and holds of every kind last from before the first step until after the second.
SCENARIO(holds_across_both_steps) {
  init_mutex(late_mutex, PTHREAD_MUTEX_RECURSIVE);
  pthread_spin_init(&the_spinlock, 0);
  const std::int64_t start = clock_ns();
  pthread_mutex_lock(&early_mutex);
  pthread_mutex_lock(&late_mutex);
  pthread_rwlock_rdlock(&the_rwlock);
  pthread_spin_lock(&the_spinlock);
  std::thread waiter = kept_waiting(early_mutex);
  step();
  lock_times(late_mutex, 3);
  pthread_rwlock_rdlock(&the_rwlock);
  pthread_rwlock_unlock(&the_rwlock);
  pthread_mutex_lock(&late_mutex);
  pause_for(300ms);
  step();
  pthread_mutex_unlock(&late_mutex);
  pause_for(100ms);
  pthread_mutex_unlock(&late_mutex);
  pthread_spin_unlock(&the_spinlock);
  pthread_rwlock_unlock(&the_rwlock);
  pthread_mutex_unlock(&early_mutex);
  waiter.join();
  tell("whole", clock_ns() - start);
}

FRAME void bystander() { lock_times(middle_mutex, 1000); }

/// Some holds end between the two steps, and others begin there.
SCENARIO(holds_across_one_step) {
  pthread_spin_init(&the_spinlock, 0);
  std::array<pthread_mutex_t, 100> many{};
  pthread_rwlock_t other_rwlock = PTHREAD_RWLOCK_INITIALIZER;
  const auto take_all = [&] {
    for (pthread_mutex_t& mutex : many) pthread_mutex_lock(&mutex);
    pthread_rwlock_rdlock(&the_rwlock);
    pthread_rwlock_wrlock(&other_rwlock);
    pthread_spin_lock(&the_spinlock);
  };
  const auto release_all = [&] {
    for (pthread_mutex_t& mutex : many) pthread_mutex_unlock(&mutex);
    pthread_rwlock_unlock(&the_rwlock);
    pthread_rwlock_unlock(&other_rwlock);
    pthread_spin_unlock(&the_spinlock);
  };
  in_threads(1, bystander);
  pthread_mutex_lock(&late_mutex);
  take_all();
  mutrace_wait_begin(&arguments, MUTRACE_EXCLUSIVE);
  step();
  mutrace_acquired(&arguments, MUTRACE_EXCLUSIVE);
  mutrace_releasing(&arguments);
  in_threads(1, [] { pthread_mutex_unlock(&late_mutex); });
  release_all();
  take_all();
  pthread_mutex_lock(&middle_mutex);
  step();
  std::thread waiter = kept_waiting(middle_mutex);
  pause_for(20ms);
  pthread_mutex_unlock(&middle_mutex);
  release_all();
  waiter.join();
}

/// Each new lock gives an unlock from a pause another chance to meet a reader that is coming in.
SCENARIO(readers_across_a_resumption) {
  std::vector<pthread_rwlock_t> rwlocks(20'000, the_rwlock);
  std::atomic<pthread_rwlock_t*> current{&the_rwlock};
  std::thread reader([&] {
    while (pthread_rwlock_t* const rwlock = current) {
      pthread_rwlock_rdlock(rwlock);
      pthread_rwlock_unlock(rwlock);
    }
  });
  step();
  for (pthread_rwlock_t& rwlock : rwlocks) pthread_rwlock_rdlock(&rwlock);
  step();
  for (pthread_rwlock_t& rwlock : rwlocks) {
    current = &rwlock;
    busy_for(1us);
    pthread_rwlock_unlock(&rwlock);
  }
  current = nullptr;
  reader.join();
}

FRAME void serve() {
  pthread_mutex_lock(&early_mutex);
  pause_for(100ms);
  pthread_mutex_unlock(&early_mutex);
  no_tail_call();
}

/// Waiters pile up for long before the first step. After it, they mostly wait for each other.
SCENARIO(convoy_after_a_stall) {
  pthread_mutex_lock(&early_mutex);
  std::array<std::thread, 4> waiters;
  for (std::thread& waiter : waiters) waiter = blocked_on(early_mutex, serve);
  pause_for(1s);
  step();
  const std::int64_t released = clock_ns();
  pthread_mutex_unlock(&early_mutex);
  for (std::thread& waiter : waiters) waiter.join();
  tell("released", released);
}

SCENARIO(forks_after_a_step) {
  in_threads(1, [] {});
  step();
  if (fork() == 0) {
    culprit(late_mutex, 1ms);
    std::exit(0);
  }
  wait(nullptr);
}

/// The recorder stamps each new lock that it sees used.
bool is_recording() {
  pthread_mutex_t fresh = PTHREAD_MUTEX_INITIALIZER;
  lock_times(fresh, 1);
  return fresh.__data.__list.__prev != nullptr;
}

SCENARIO(follows_the_window) {
  if (!arguments.empty()) in_threads(1, [] {});
  const std::int64_t give_up = clock_ns() + 30'000'000'000;
  while (!is_recording() && clock_ns() < give_up) pause_for(1ms);
  tell("opened", clock_ns());
  lock_times(middle_mutex, 5432);
  tell("in_time", is_recording() ? 1 : 0);
  while (is_recording() && clock_ns() < give_up) pause_for(1ms);
  tell("closed", clock_ns());
  lock_times(late_mutex, 6543);
  if (arguments.size() > 1) step();
}

SCENARIO(deadlock) {
  pthread_mutex_lock(&early_mutex);
  blocked_on(early_mutex, [] {
    pthread_mutex_lock(&late_mutex);
    pthread_mutex_lock(&early_mutex);
  }).detach();
  std::thread([main = gettid()] {
    while (!sleeps_on(main, late_mutex)) pause_for(1ms);
    pause_for(20ms);
    step();
  }).detach();
  pthread_mutex_lock(&late_mutex);
}

SCENARIO(two_victims) {
  culprit(early_mutex, 30ms, "reader");
  culprit(early_mutex, 10ms, "writer");
  culprit(late_mutex, 10ms, "writer");
}

FRAME void other_caller() {
  culprit(early_mutex, 100ms);
  no_tail_call();
}

SCENARIO(two_callers) {
  other_caller();
  culprit(early_mutex, 100ms);
  no_tail_call();
}

FRAME void on_two_lines() {
  pthread_mutex_lock(&early_mutex);
  std::thread first = kept_waiting(early_mutex);
  pause_for(120ms);
  pthread_mutex_unlock(&early_mutex);
  first.join();
  pthread_mutex_lock(&early_mutex);
  std::thread second = kept_waiting(early_mutex);
  pause_for(60ms);
  pthread_mutex_unlock(&early_mutex);
  second.join();
}

/// Each level takes the lock itself, and the last calls on_two_lines().
template <int kLevel>
FRAME void level() {
  pthread_mutex_lock(&early_mutex);
  std::thread waiter = kept_waiting(early_mutex);
  pthread_mutex_unlock(&early_mutex);
  waiter.join();
  if constexpr (kLevel < 8) level<kLevel + 1>();
  if constexpr (kLevel == 8) on_two_lines();
  if constexpr (kLevel == 8) culprit(late_mutex, 30ms);
  no_tail_call();
}

SCENARIO(many_holders) {
  level<1>();
  lock_times(middle_mutex, 1);
  pthread_rwlock_rdlock(&the_rwlock);
  std::thread writer = blocked_on(the_rwlock, [] {
    pthread_rwlock_wrlock(&the_rwlock);
    pthread_rwlock_unlock(&the_rwlock);
  });
  pthread_rwlock_unlock(&the_rwlock);
  writer.join();
}

/// Waiters that queue, so that most holds begin after the waits behind them; and nested holds.
SCENARIO(convoy) {
  pthread_mutex_lock(&early_mutex);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.push_back(blocked_on(early_mutex, [i] {
      pthread_mutex_lock(&early_mutex);
      culprit(late_mutex, 2ms * (i + 1));
      pthread_mutex_unlock(&early_mutex);
    }));
  }
  pause_for(20ms);
  pthread_mutex_unlock(&early_mutex);
  for (std::thread& thread : threads) thread.join();
}

SCENARIO(workers) {
  for (int i = 0; i < 3; ++i) {
    if (fork() != 0) continue;
    std::mutex unnamed;
    culprit(*unnamed.native_handle(), 5ms);
    culprit(early_mutex, 10ms);
    std::exit(0);
  }
  while (wait(nullptr) > 0) {
  }
}

SCENARIO(hostile_names) {
  mutrace_name(&early_mutex, arguments.at(0).c_str());
  culprit(early_mutex, 10ms, "<b>\x1b[2J\";\n\xff");
}

/// So many brief holds that the long one after them is very unlikely to be timed.
FRAME void untimed_hold() {
  for (int round = 0; round <= 1'000'000; ++round) {
    pthread_mutex_lock(&late_mutex);
    std::thread waiter;
    if (round > 0 && round % 200'000 == 0) {
      pause_for(5ms);
      waiter = kept_waiting(late_mutex);
      pause_for(5ms);
    }
    pthread_mutex_unlock(&late_mutex);
    if (waiter.joinable()) waiter.join();
  }
}

SCENARIO(timeline) {
  pthread_setname_np(pthread_self(), "the holder");
  tell("before", clock_ns());
  culprit(early_mutex, 20ms);
  tell("after", clock_ns());
  untimed_hold();
}

SCENARIO(hand_over_hand) {
  pthread_mutex_lock(&early_mutex);
  std::thread first = kept_waiting(early_mutex);
  pthread_mutex_lock(&late_mutex);
  std::thread second = kept_waiting(late_mutex);
  pthread_mutex_unlock(&early_mutex);
  pause_for(2ms);
  pthread_mutex_unlock(&late_mutex);
  first.join();
  second.join();
}

SCENARIO(waits_then_signal) {
  for (int i = 0; i < number_argument(0); ++i) culprit(early_mutex, 100us);
  tell("last", clock_ns());
  culprit(late_mutex, 1ms);
  if (arguments.size() > 1) std::raise(static_cast<int>(number_argument(1)));
}

/// One of each event. The holder is the main thread.
SCENARIO(every_probe) {
  if (!arguments.empty()) step();
  tell("holder", gettid());
  tell("lock", reinterpret_cast<std::int64_t>(&early_mutex));
  pthread_mutex_init(&early_mutex, nullptr);
  culprit(early_mutex, 20ms);
  pthread_mutex_unlock(&early_mutex);
  early_mutex.__data.__nusers = 0;
  pthread_mutex_destroy(&early_mutex);
  if (!arguments.empty()) step();
}

/// The wait for a stream's lock lasts from before the first step until after the second.
SCENARIO(stream_wait) {
  FILE* const file = std::fopen("/dev/null", "w");
  flockfile(file);
  std::thread waiter =
      blocked_on(*static_cast<int*>(file->_lock), [&] { std::fputs("text", file); });
  step();
  step();
  funlockfile(file);
  waiter.join();
}

/// As a process is that has changed its user.
SCENARIO(undumpable) {
  prctl(PR_SET_DUMPABLE, 0);
  in_threads(2, stay_until_seen);
}
