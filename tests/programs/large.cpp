// Programs that give the reporter very much to do, or nothing.

#include "preload/include/mutrace.h"
#include "tests/programs/descend.hpp"
#include "tests/programs/scenario.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

constexpr int kMany = 30'000;

void wait_in_vain() {
  const timespec past{};
  pthread_mutex_timedlock(&the_mutex, &past);
}

/// A reporter that has dozed has a thread that waits in flock() for our end.
bool reporter_has_dozed() {
  std::ifstream locks("/proc/locks");
  std::string ours;
  for (std::string line; std::getline(locks, line);) {
    const std::string number = line.substr(0, line.find(':'));
    if (line.find(" " + std::to_string(getpid()) + " ") != std::string::npos) ours = number;
    if (number == ours && line.find("->") != std::string::npos) return true;
  }
  return false;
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
  std::thread waiter([] {
    for (int i = 0; i < kMany; ++i) wait_in_vain();
    lock_times(the_mutex, 1);
  });
  pause_for(1s);
  pthread_mutex_unlock(&the_mutex);
  waiter.join();
}

SCENARIO(after_idling) {
  // So many that the next holds at this call are not timed.
  static std::chrono::nanoseconds length{};
  static std::int64_t held = 0;
  void (*const volatile hold)() = [] {
    pthread_mutex_lock(&the_mutex);
    if (length > 0ns) {
      held -= clock_ns();
      pause_for(length);
      held += clock_ns();
    }
    pthread_mutex_unlock(&the_mutex);
  };
  std::thread([] {}).join();
  for (int i = 0; i < 1'000'000; ++i) hold();
  pause_for(2500ms);
  length = 100ms;
  hold();
  tell("held", held);
  pause_for(2500ms);
  flockfile(stdout);
  std::thread printer([] { std::puts(""); });
  pause_for(500ms);
  funlockfile(stdout);
  printer.join();
  tell("reporter_dozed", reporter_has_dozed() ? 1 : 0);
}
