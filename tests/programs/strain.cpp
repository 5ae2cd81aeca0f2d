// Scenarios whose reporter is busy, stopped, killed or short of something.

#include <dlfcn.h>
#include <fcntl.h>

#include "tests/programs/own_reporter.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;

void lose_reporter() {
  in_threads(1, [] {});
  kill(reporter(), SIGKILL);
}

/// Among so many brief holds that next to none of the long ones is timed.
SCENARIO(long_holds) {
  contend(other_mutex);
  const pid_t own_reporter = reporter();
  std::int64_t held = 0;
  for (int round = 1; round <= 3'000'000; ++round) {
    if (round == 500'000) kill(own_reporter, static_cast<int>(number_argument(0)));
    pthread_mutex_lock(&the_mutex);
    if (round > 500'000 && round % 50'000 == 0) {
      held -= clock_ns();
      pause_for(20ms);
      held += clock_ns();
    }
    pthread_mutex_unlock(&the_mutex);
  }
  kill(own_reporter, SIGCONT);
  tell("held", held);
}

/// Locks at an even pace, and tells how many times it did between two instants after its start.
SCENARIO(window_without_a_reporter) {
  lose_reporter();
  const std::int64_t start = arena_header().process.started.monotonic_ns;
  std::int64_t surely_inside = 0;
  std::int64_t maybe_inside = 0;
  const std::int64_t opens = start + number_argument(0) * 1'000'000;
  const std::int64_t closes = start + number_argument(1) * 1'000'000;
  constexpr std::int64_t kSlack = 100'000'000;
  for (std::int64_t before = clock_ns(); before < closes + 5 * kSlack; before = clock_ns()) {
    lock_times(the_mutex, 1);
    surely_inside += before > opens + kSlack && clock_ns() < closes - kSlack ? 1 : 0;
    maybe_inside += clock_ns() > opens - kSlack && before < closes + kSlack ? 1 : 0;
    pause_for(1ms);
  }
  tell("surely_inside", surely_inside);
  tell("maybe_inside", maybe_inside);
}

/// Exits as soon as a wait has asked for a spike file, which has much to hold.
SCENARIO(spike_at_the_end) {
  for (int i = 0; i < 500; ++i) contend(other_mutex);
  pthread_mutex_lock(&the_mutex);
  std::thread waiter = blocked_on(the_mutex, [] { lock_times(the_mutex, 1); });
  pause_for(30ms);
  pthread_mutex_unlock(&the_mutex);
  waiter.join();
}

SCENARIO(no_descriptor_left) {
  std::vector<int> descriptors;
  for (int next = 0; (next = open("/dev/null", O_RDONLY)) >= 0;) descriptors.push_back(next);
  in_threads(1, [] {});
  for (const int descriptor : descriptors) close(descriptor);
  contend(the_mutex);
  raise(SIGTERM);
}

SCENARIO(many_libraries) {
  for (const std::string& library : arguments) {
    void* const plugin = dlopen(library.c_str(), RTLD_NOW);
    reinterpret_cast<void (*)(pthread_mutex_t*)>(dlsym(plugin, "plugin_entry"))(&the_mutex);
  }
  contend(the_mutex);
}
