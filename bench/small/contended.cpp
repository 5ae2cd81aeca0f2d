// Threads that get in each other's way. Two arguments are loop steps inside the lock and outside.

#include <pthread.h>
#include <semaphore.h>

#include <condition_variable>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <vector>

#include "bench/small/workload.hpp"
#include "tests/programs/own_locks.hpp"

namespace {

void spin(std::int64_t steps) {
  for (volatile std::int64_t step = 0; step < steps;) step = step + 1;
}

/// Each on lines of its own.
template <typename Lock>
struct alignas(128) Alone : Lock {};

struct Spinlock {
  Spinlock() { pthread_spin_init(&word, PTHREAD_PROCESS_PRIVATE); }
  void lock() { pthread_spin_lock(&word); }
  void unlock() { pthread_spin_unlock(&word); }
  pthread_spinlock_t word;
};

struct Semaphore {
  Semaphore() { sem_init(&tickets, 0, 1); }
  void lock() { sem_wait(&tickets); }
  void unlock() { sem_post(&tickets); }
  sem_t tickets;
};

template <typename Lock>
[[gnu::always_inline]] inline void hold(std::int64_t steps) {
  static Alone<Lock> lock;
  const std::lock_guard guard(lock);
  spin(steps);
}

/// Calls `turn(inside)` between random pauses of the given mean. With a fixed pause two threads
/// fall into step, and how often they meet then turns on a few cycles.
template <typename Turn>
[[gnu::always_inline]] inline void take_turns(State& state, Turn turn) {
  std::mt19937 random(state.thread_index());
  std::vector<std::int64_t> pauses(1024);
  for (std::int64_t& pause : pauses) pause = random() % (2 * state.range(1));
  const std::int64_t inside = state.range(0);
  std::size_t next = 0;
  repeat(state, [&] {
    turn(inside);
    spin(pauses[next++ % 1024]);
  });
}

template <typename Lock>
void jostle(State& state) {
  take_turns(state, [](std::int64_t inside) { hold<Lock>(inside); });
}

void in_step(State& state) {
  const std::int64_t inside = state.range(0);
  const std::int64_t outside = state.range(1);
  repeat(state, [&] {
    hold<std::mutex>(inside);
    spin(outside);
  });
}

/// Each bit of `path` chooses one of two calls.
template <int kDepth>
[[gnu::noinline]] void descend(std::uint32_t path, std::int64_t inside) {
  if constexpr (kDepth == 0) {
    hold<std::mutex>(inside);
  } else if ((path & 1) != 0) {
    descend<kDepth - 1>(path >> 1, inside);
    asm volatile("nop");
  } else {
    descend<kDepth - 1>(path >> 1, inside);
    asm volatile("");
  }
}

void many_stacks(State& state) {
  std::minstd_rand random(state.thread_index() + 1);
  take_turns(state, [&](std::int64_t inside) { descend<8>(random() >> 8, inside); });
}

void reader_and_writer(State& state) {
  static Alone<std::shared_mutex> lock;
  const bool writes = state.thread_index() == 0;
  take_turns(state, [&](std::int64_t inside) {
    writes ? lock.lock() : lock.lock_shared();
    spin(inside);
    writes ? lock.unlock() : lock.unlock_shared();
  });
}

/// Half of the threads put, and half take.
void bounded_queue(State& state) {
  constexpr int kCapacity = 64;
  static struct alignas(128) {
    std::mutex mutex;
    int length;
    std::condition_variable has_room, has_item;
  } queue;
  const bool puts = state.thread_index() % 2 == 0;
  take_turns(state, [&](std::int64_t inside) {
    std::unique_lock lock(queue.mutex);
    (puts ? queue.has_room : queue.has_item).wait(lock, [&] {
      return queue.length != (puts ? kCapacity : 0);
    });
    queue.length += puts ? 1 : -1;
    spin(inside);
    (puts ? queue.has_item : queue.has_room).notify_one();
  });
}

void barrier(State& state) {
  static pthread_barrier_t both;
  [[maybe_unused]] static const int made = pthread_barrier_init(&both, nullptr, 2);
  take_turns(state, [](std::int64_t /*inside*/) { pthread_barrier_wait(&both); });
}

}  // namespace

void add_contended() {
  add("in_step", in_step, 1'000'000)->Args({20, 100})->Threads(2);
  add("mutex", jostle<std::mutex>, 1'000'000)->Args({20, 100})->Threads(2);
  add("mutex", jostle<std::mutex>, 700'000)->Args({50, 200})->Threads(2);
  add("mutex", jostle<std::mutex>, 300'000)->Args({200, 1000})->Threads(2);
  add("mutex", jostle<std::mutex>, 50'000)->Args({200, 10'000})->Threads(2);
  add("crowd", jostle<std::mutex>, 200'000)->Args({50, 200})->Threads(8);
  add("stacks", many_stacks, 700'000)->Args({50, 200})->Threads(2);
  add("queue", bounded_queue, 200'000)->Args({1, 100})->Threads(4);
  add("recursive", jostle<std::recursive_mutex>, 700'000)->Args({50, 200})->Threads(2);
  add("rwlock", reader_and_writer, 200'000)->Args({50, 200})->Threads(2);
  add("spinlock", jostle<Spinlock>, 700'000)->Args({50, 200})->Threads(2);
  add("semaphore", jostle<Semaphore>, 700'000)->Args({50, 200})->Threads(2);
  add("futex", jostle<FutexMutex>, 700'000)->Args({50, 200})->Threads(2);
  add("barrier", barrier, 20'000)->Args({0, 200})->Threads(2);
}
