// Programs that give the reporter very much to do, or nothing.

#include "preload/include/mutrace.h"
#include "tests/programs/descend.hpp"
#include "tests/programs/own_reporter.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

constexpr int kMany = 30'000;

void wait_in_vain() {
  const timespec past{};
  pthread_mutex_timedlock(&the_mutex, &past);
}

/// Until the reporter dozes. That takes it a second or two in which we use no CPU at all.
void idle() {
  const mutrace::layout::Window& window = arena_header().window;
  do pause_for(2100ms);
  while (!window.is_dozing());
}

}  // namespace

SCENARIO(many_names) {
  for (int i = 0; i < kMany; ++i) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    mutrace_name(&mutex, ("session " + std::to_string(i)).c_str());
    lock_times(mutex, 1);
  }
  contend(the_mutex);
}

SCENARIO(names_for_ever) {
  many_names();
  close(open("step", O_CREAT | O_WRONLY, 0600));
  for (;; pause_for(10ms)) many_names();
}

SCENARIO(many_stacks) {
  at_the_bottom = wait_in_vain;
  pthread_mutex_lock(&the_mutex);
  in_threads(1, [] {
    for (int path = 0; path < kMany; ++path) descend(path, 8);
  });
  pthread_mutex_unlock(&the_mutex);
}

SCENARIO(many_events) {
  pthread_mutex_lock(&the_mutex);
  std::atomic<int> tid = 0;
  std::thread waiter([&] {
    for (int i = 0; i < kMany; ++i) wait_in_vain();
    tid = gettid();
    lock_times(the_mutex, 1);
  });
  while (tid == 0 || !sleeps_on(tid, the_mutex)) pause_for(1ms);
  pause_for(60ms);
  pthread_mutex_unlock(&the_mutex);
  waiter.join();
}

SCENARIO(after_idling) {
  // So many that the next holds at this call are not timed.
  static std::chrono::nanoseconds length{};
  static std::int64_t held = 0;
  void (*const volatile hold)() = [] {
    pthread_mutex_lock(&the_mutex);
    if (length > 0ns) held = pause_after_a_beat(length);
    pthread_mutex_unlock(&the_mutex);
  };
  std::thread([] {}).join();
  for (int i = 0; i < 1'000'000; ++i) hold();
  idle();
  length = 100ms;
  const std::int64_t start = clock_ns();
  hold();
  tell("at_most", clock_ns() - start);
  tell("held", held);

  idle();
  flockfile(stdout);
  std::thread printer([] { std::puts(""); });
  stay_until_seen();
  funlockfile(stdout);
  printer.join();
}
