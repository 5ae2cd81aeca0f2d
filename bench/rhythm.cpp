// rhythm PERIOD: brief holds, of which one in PERIOD is eight times as long. It tells the
// nanoseconds for which it held the lock.

#include "tests/programs/scenario.hpp"

int main(int argc, char** argv) {
  arguments.assign(argv + 1, argv + argc);
  const long period = number_argument(0);
  in_threads(1, [] {});
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::int64_t held = 0;
  for (long i = 0; i < 400'000; ++i) {
    pthread_mutex_lock(&mutex);
    held -= clock_ns();
    busy_for(i % period == 0 ? 4us : 500ns);
    held += clock_ns();
    pthread_mutex_unlock(&mutex);
  }
  std::printf("%ld\n", held);
}
