// Programs that are large in one way: `scale locks|threads|workers|stacks|waits|names|idle N`, or
// `scale soak SECONDS`. Each prints the memory that the recorder uses, in KiB; the soak does so
// once a second.

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "preload/include/mutrace.h"
#include "tests/programs/descend.hpp"

namespace {

std::mutex shared_mutex;

/// The resident part of the arena's mappings.
long recorder_kib() {
  std::ifstream mappings("/proc/self/smaps");
  long total = 0;
  bool is_arena = false;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find('-') < line.find(' ')) is_arena = line.find("memfd:mutrace") != std::string::npos;
    if (is_arena && line.starts_with("Rss:")) total += std::strtol(&line[4], nullptr, 10);
  }
  return total;
}

template <typename Work>
void in_threads(long count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (long i = 0; i < count; ++i) threads.emplace_back(work);
}

void many_locks(long count) {
  std::vector<pthread_mutex_t> mutexes(count);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
  in_threads(4, [&] {
    for (pthread_mutex_t& mutex : mutexes) {
      pthread_mutex_lock(&mutex);
      pthread_mutex_unlock(&mutex);
    }
  });
}

void many_threads(long count, int acquisitions) {
  std::barrier all_alive(count);
  in_threads(count, [&] {
    all_alive.arrive_and_wait();
    for (int i = 0; i < acquisitions; ++i) const std::lock_guard lock(shared_mutex);
    all_alive.arrive_and_wait();
  });
}

/// So many short-lived locks, each with a name of its own.
void many_names(long count) {
  static long named = 0;
  for (long i = 0; i < count; ++i) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_init(&mutex, nullptr);
    mutrace_name(&mutex, ("session " + std::to_string(++named)).c_str());
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    pthread_mutex_destroy(&mutex);
  }
}

/// A wait that gives up at once, for a lock that another thread holds.
void wait_in_vain() {
  const timespec past{};
  pthread_mutex_timedlock(shared_mutex.native_handle(), &past);
}

void lock_a_new_one() {
  const auto mutex = std::make_unique<std::mutex>();
  const std::lock_guard lock(*mutex);
}

void churn_once() {
  in_threads(8, [] {
    std::vector<std::shared_mutex> mutexes(200);
    for (std::shared_mutex& mutex : mutexes) {
      const std::unique_lock own(mutex);
      const std::lock_guard common(shared_mutex);
    }
  });
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    const std::lock_guard lock(shared_mutex);
    _exit(0);
  }
  waitpid(child, nullptr, 0);
}

/// A server that forks. Each worker has two threads, which share a lock.
void many_workers(long count, int requests) {
  for (long i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    in_threads(2, [=] {
      for (int request = 0; request < requests; ++request) {
        for (int step = 0; step < 10'000; ++step) asm volatile("");
        const std::lock_guard lock(shared_mutex);
      }
    });
    std::exit(0);
  }
  while (wait(nullptr) > 0) {
  }
}

void soak(long seconds) {
  for (long second = 0; second < seconds; ++second) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (std::chrono::steady_clock::now() < end) churn_once();
    std::printf("%ld\n", recorder_kib());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view kind = argc == 3 ? argv[1] : "";
  const long count = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
  if (kind == "locks") {
    many_locks(count);
  } else if (kind == "threads" || kind == "idle") {
    many_threads(count, kind == "idle" ? 1 : 10'000);
  } else if (kind == "workers" || kind == "brief") {
    many_workers(count, kind == "brief" ? 1000 : 10'000);
  } else if (kind == "names") {
    in_threads(1, [&] { many_names(count); });
  } else if (kind == "rows") {
    // Each has a name, and a stack of its own.
    at_the_bottom = [] { many_names(1); };
    in_threads(1, [&] {
      for (long path = 0; path < count; ++path) descend(path, 10);
    });
  } else if (kind == "pair") {
    many_threads(1, 1);
    return 0;
  } else if (kind == "sleep") {
    many_threads(2, 1000);
    sleep(count);
  } else if (kind == "stacks" || kind == "waits") {
    at_the_bottom = kind == "stacks" ? lock_a_new_one : wait_in_vain;
    const std::lock_guard lock(shared_mutex);
    in_threads(1, [&] {
      for (long path = 0; path < count; ++path) descend(path, 10);
    });
  } else if (kind == "soak") {
    soak(count);
  } else if (kind == "lone") {
    const std::lock_guard lock(shared_mutex);
    return 0;
  } else {
    std::fputs(
        "usage: scale locks|threads|workers|brief|idle|stacks|waits|names|rows|sleep|soak|"
        "lone|pair N\n",
        stderr);
    return 2;
  }
  std::printf("%ld\n", recorder_kib());
}
