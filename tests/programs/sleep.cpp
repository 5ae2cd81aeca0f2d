// Sleep that is idle, sleep that is a lock, and sleep that could be either.

#include <linux/futex.h>
#include <semaphore.h>

#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>

#include "tests/programs/long_hold.hpp"

static void sleep_until_woken(auto sleep, auto wake) {
  std::thread sleeper(sleep);
  hold_for_long();
  wake();
  sleeper.join();
}

SCENARIO(future) {
  std::promise<int> promise;
  sleep_until_woken([&] { promise.get_future().get(); }, [&] { promise.set_value(1); });
}

SCENARIO(latch) {
  std::latch latch(1);
  sleep_until_woken([&] { latch.wait(); }, [&] { latch.count_down(); });
}

SCENARIO(barrier) {
  std::barrier barrier(2);
  sleep_until_woken([&] { barrier.arrive_and_wait(); }, [&] { barrier.arrive_and_wait(); });
}

SCENARIO(atomic_wait) {
  // The value that a mutex's sleepers expect.
  std::atomic<int> state = 2;
  sleep_until_woken([&] { state.wait(2); },
                    [&] {
                      state = 0;
                      state.notify_one();
                    });
}

SCENARIO(join) {
  in_threads(2, [] { pause_for(300ms); });
}

sem_t jobs;

SCENARIO(fed_semaphore) {
  sem_init(&jobs, 0, 0);
  std::thread producer([] {
    for (int i = 0; i < 30; ++i) {
      pause_for(10ms);
      sem_post(&jobs);
    }
  });
  in_threads(3, [] {
    for (int i = 0; i < 10; ++i) sem_wait(&jobs);
  });
  producer.join();
}

struct Channel {
  std::mutex mutex;
  std::condition_variable filled;
  int items = 0;

  FRAME void push() {
    std::unique_lock lock(mutex);
    ++items;
    lock.unlock();
    filled.notify_one();
  }
  FRAME void pop() {
    std::unique_lock lock(mutex);
    filled.wait(lock, [&] { return items > 0; });
    --items;
  }
};
Channel first_stage;
Channel second_stage;

static void feed() {
  for (int i = 0; i < 30; ++i) {
    pause_for(10ms);
    first_stage.push();
  }
}

SCENARIO(fed_pool) {
  std::thread producer(feed);
  in_threads(3, [] {
    for (int i = 0; i < 10; ++i) first_stage.pop();
  });
  producer.join();
}

SCENARIO(pipeline) {
  std::thread producer(feed);
  std::thread middle([] {
    for (int i = 0; i < 30; ++i) {
      first_stage.pop();
      second_stage.push();
    }
  });
  for (int i = 0; i < 30; ++i) second_stage.pop();
  producer.join();
  middle.join();
}

std::atomic<std::int64_t> waited;

/// Each of six threads passes five times, and stays for 20 ms. It tells how much of the waiting was
/// surely sleep.
static void take_turns(void (*take)(), void (*release)()) {
  std::array<std::atomic<int>, 6> takers{};
  std::atomic<int> threads = 0;
  std::int64_t slept = 0;
  in_threads(6, [&] {
    std::atomic<int>& own = takers[threads++];
    for (int i = 0; i < 5; ++i) {
      const std::int64_t start = clock_ns();
      own = gettid();
      take();
      own = 0;
      waited += clock_ns() - start;
      for (const int tid : takers) slept += tid != 0 && futex_of(tid) != 0 ? 20'000'000 : 0;
      pause_for(20ms);
      release();
      pause_for(1ms);
    }
  });
  tell("waited", waited);
  tell("slept", slept);
}

sem_t permit;
FRAME static void take_permit() {
  sem_wait(&permit);
  no_tail_call();
}
FRAME static void return_permit() {
  sem_post(&permit);
  no_tail_call();
}
SCENARIO(semaphore_lock) {
  sem_init(&permit, 0, 1);
  take_turns(take_permit, return_permit);
}

std::mutex gate_mutex;
std::condition_variable gate_opened;
bool is_closed;
thread_local bool has_queued;
FRAME static void go_in() {
  std::unique_lock lock(gate_mutex);
  has_queued |= is_closed;
  gate_opened.wait(lock, [] { return !is_closed; });
  is_closed = true;
}
FRAME static void go_out() {
  const std::lock_guard lock(gate_mutex);
  is_closed = false;
  gate_opened.notify_one();
}
SCENARIO(gate) { take_turns(go_in, go_out); }

/// A thread that has queued at the gate dozes on six of these before it goes out.
std::array<std::condition_variable, 36> alarms;
SCENARIO(gate_and_dozes) {
  take_turns(go_in, [] {
    static std::atomic<std::size_t> threads;
    thread_local const std::size_t first = 6 * threads++;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    for (std::size_t i = 0; has_queued && i < 6; ++i) alarms.at(first + i).wait_for(lock, 100us);
    go_out();
  });
}

std::atomic<int> word;
FRAME static void puzzling_sleeper() {
  while (word == 0) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, nullptr);
}
FRAME static void puzzling_waker() {
  word = 1;
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
  no_tail_call();
}
SCENARIO(puzzling) { sleep_until_woken(puzzling_sleeper, puzzling_waker); }

#ifdef __x86_64__
/// As the Go runtime does it, with no call for us to interpose.
FRAME static void inline_sleeper() {
  while (word == 0) {
    long number = SYS_futex;
    asm volatile("xor %%r10d, %%r10d\n syscall"
                 : "+a"(number)
                 : "D"(&word), "S"(FUTEX_WAIT_PRIVATE), "d"(0)
                 : "rcx", "r10", "r11", "memory");
  }
}
SCENARIO(inline_futex) { sleep_until_woken(inline_sleeper, puzzling_waker); }
#endif
