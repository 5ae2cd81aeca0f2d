// The small workloads. run.py runs each with and without a preload, and compares.
// WORKLOAD_ITERATIONS fixes the number of iterations, for counting instructions.

#include <benchmark/benchmark.h>
#include <pthread.h>
#include <semaphore.h>

#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

namespace {

void spin(std::int64_t steps) {
  for (volatile std::int64_t step = 0; step < steps;) step = step + 1;
}

void one_mutex(benchmark::State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  for ([[maybe_unused]] auto iteration : state) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  }
}

void rwlock_read(benchmark::State& state) {
  static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  for ([[maybe_unused]] auto iteration : state) {
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
  }
}

void rwlock_write(benchmark::State& state) {
  static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  for ([[maybe_unused]] auto iteration : state) {
    pthread_rwlock_wrlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
  }
}

void spinlock(benchmark::State& state) {
  static pthread_spinlock_t lock;
  pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  for ([[maybe_unused]] auto iteration : state) {
    pthread_spin_lock(&lock);
    pthread_spin_unlock(&lock);
  }
}

void failed_try(benchmark::State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(pthread_mutex_trylock(&mutex));
  pthread_mutex_unlock(&mutex);
}

/// All the bookkeeping of a wait, without a second thread to make it differ from run to run.
void timed_out_wait(benchmark::State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const timespec past{-1, 0};
  for ([[maybe_unused]] auto iteration : state) pthread_mutex_timedlock(&mutex, &past);
  pthread_mutex_unlock(&mutex);
}

void unheard_signal(benchmark::State& state) {
  static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  for ([[maybe_unused]] auto iteration : state) pthread_cond_signal(&condition);
}

void semaphore(benchmark::State& state) {
  static sem_t tickets;
  sem_init(&tickets, 0, 0);
  for ([[maybe_unused]] auto iteration : state) {
    sem_post(&tickets);
    sem_wait(&tickets);
  }
}

/// The arguments are the loop steps inside the lock and outside it.
void fight(benchmark::State& state) {
  alignas(64) static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const std::int64_t inside = state.range(0);
  const std::int64_t outside = state.range(1);
  for ([[maybe_unused]] auto iteration : state) {
    pthread_mutex_lock(&mutex);
    spin(inside);
    pthread_mutex_unlock(&mutex);
    spin(outside);
  }
}

/// The same with a random pause of that mean. With a fixed one the two threads fall into step, and
/// how often they meet then turns on a few cycles.
void jostle(benchmark::State& state) {
  alignas(64) static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  std::mt19937 random(state.thread_index());
  std::vector<std::int64_t> pauses(1024);
  for (std::int64_t& pause : pauses) pause = random() % (2 * state.range(1));
  const std::int64_t inside = state.range(0);
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    pthread_mutex_lock(&mutex);
    spin(inside);
    pthread_mutex_unlock(&mutex);
    spin(pauses[next++ % 1024]);
  }
}

/// One of the cheapest calls that there are, so that a few nanoseconds show.
void system_call(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) syscall(SYS_getuid);
}

void finished_once(benchmark::State& state) {
  static pthread_once_t control = PTHREAD_ONCE_INIT;
  for ([[maybe_unused]] auto iteration : state) pthread_once(&control, [] {});
}

void many_mutexes(benchmark::State& state) {
  std::vector<pthread_mutex_t> mutexes(197'412);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
  std::vector<std::uint32_t> order(mutexes.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  std::size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    pthread_mutex_t* const mutex = &mutexes[order[next]];
    next = next + 1 == order.size() ? 0 : next + 1;
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
  }
}

void churn(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    auto* const mutex = static_cast<pthread_mutex_t*>(std::malloc(sizeof(pthread_mutex_t)));
    pthread_mutex_init(mutex, nullptr);
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    pthread_mutex_destroy(mutex);
    std::free(mutex);
  }
}

auto* add(const char* name, void (*workload)(benchmark::State&), std::int64_t iterations) {
  const char* const fixed = std::getenv("WORKLOAD_ITERATIONS");
  // For a count of instructions. The first thread's tables hold whatever its start has left there.
  const auto run = [=](benchmark::State& state) {
    fixed != nullptr ? std::thread(workload, std::ref(state)).join() : workload(state);
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it
  return benchmark::RegisterBenchmark(name, run)
      ->Iterations(fixed != nullptr ? std::strtoll(fixed, nullptr, 10) : iterations)
      ->UseRealTime();
}

}  // namespace

int main(int argc, char** argv) {
  // glibc skips its atomic instructions until a process has started a thread.
  std::thread([] {}).join();
  add("one_mutex", one_mutex, 20'000'000);
  add("rwlock_read", rwlock_read, 20'000'000);
  add("rwlock_write", rwlock_write, 20'000'000);
  add("spinlock", spinlock, 20'000'000);
  add("failed_try", failed_try, 2'000'000);
  add("timed_out_wait", timed_out_wait, 1'000'000);
  add("unheard_signal", unheard_signal, 20'000'000);
  add("semaphore", semaphore, 10'000'000);
  add("many_mutexes", many_mutexes, 10'000'000);
  add("system_call", system_call, 2'000'000);
  add("finished_once", finished_once, 100'000'000);
  add("churn", churn, 4'000'000);
  add("fight", fight, 1'000'000)->Args({20, 100})->Threads(2);
  add("jostle", jostle, 1'000'000)->Args({20, 100})->Threads(2);
  add("jostle", jostle, 300'000)->Args({200, 1000})->Threads(2);
  add("jostle", jostle, 50'000)->Args({200, 10'000})->Threads(2);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
