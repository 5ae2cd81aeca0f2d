// Scenarios whose right figures are known.

#include <semaphore.h>
#include <threads.h>

#include <array>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <new>
#include <shared_mutex>
#include <span>

#include "preload/include/mutrace.h"
#include "tests/programs/own_reporter.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t the_condition = PTHREAD_COND_INITIALIZER;

SCENARIO(fighting) {
  if (!arguments.empty()) {
    init_mutex(the_mutex, static_cast<int>(number_argument(0)),
               static_cast<int>(number_argument(1)), static_cast<int>(number_argument(2)),
               static_cast<int>(number_argument(3)));
  }
  std::thread::id last;
  long changes = -1;
  in_threads(4, [&] {
    for (int i = 0; i < 25'000; ++i) {
      pthread_mutex_lock(&the_mutex);
      if (last != std::this_thread::get_id()) ++changes;
      last = std::this_thread::get_id();
      pthread_mutex_unlock(&the_mutex);
    }
  });
  tell("changes", changes);
}

SCENARIO(every_mutex_call) {
  const timespec later = deadline_in(10s);
  const timespec past{};
  tell("free", pthread_mutex_trylock(&the_mutex));
  pthread_mutex_unlock(&the_mutex);
  pthread_mutex_timedlock(&the_mutex, &later);
  pthread_mutex_unlock(&the_mutex);
  pthread_mutex_clocklock(&the_mutex, CLOCK_REALTIME, &later);
  in_threads(1, [&] {
    for (int i = 0; i < 3; ++i) tell("taken", pthread_mutex_trylock(&the_mutex));
    pthread_mutex_timedlock(&the_mutex, &past);
    pthread_mutex_clocklock(&the_mutex, CLOCK_MONOTONIC, &past);
  });
  pthread_mutex_unlock(&the_mutex);
  contend(the_mutex);
}

SCENARIO(every_rwlock_call) {
  const timespec later = deadline_in(10s);
  const timespec past{};
  pthread_rwlock_rdlock(&the_rwlock);
  pthread_rwlock_tryrdlock(&the_rwlock);
  pthread_rwlock_timedrdlock(&the_rwlock, &later);
  pthread_rwlock_clockrdlock(&the_rwlock, CLOCK_REALTIME, &later);
  in_threads(1, [&] {
    pthread_rwlock_trywrlock(&the_rwlock);
    pthread_rwlock_timedwrlock(&the_rwlock, &past);
  });
  std::thread writer = blocked_on(the_rwlock, [&] {
    pthread_rwlock_clockwrlock(&the_rwlock, CLOCK_REALTIME, &later);
    std::thread reader = blocked_on(the_rwlock, [] {
      pthread_rwlock_rdlock(&the_rwlock);
      pthread_rwlock_unlock(&the_rwlock);
    });
    pthread_rwlock_unlock(&the_rwlock);
    reader.join();
  });
  for (int i = 0; i < 4; ++i) pthread_rwlock_unlock(&the_rwlock);
  writer.join();
  pthread_rwlock_wrlock(&the_rwlock);
  pthread_rwlock_unlock(&the_rwlock);
}

std::mutex standard_mutex;
std::recursive_mutex standard_recursive;
std::shared_mutex standard_shared;
std::timed_mutex standard_timed;

SCENARIO(standard_library) {
  in_threads(2, [] {
    for (int i = 0; i < 10'000; ++i) {
      const std::lock_guard plain(standard_mutex);
      const std::lock_guard outer(standard_recursive);
      const std::lock_guard inner(standard_recursive);
      const std::shared_lock reading(standard_shared);
      const std::unique_lock timed(standard_timed, 10s);
    }
  });
}

SCENARIO(two_overlapping_waits) {
  std::atomic<std::int64_t> waited{0};
  std::atomic<std::int64_t> first_start{0};
  std::int64_t last_end = 0;
  const auto wait = [&] {
    const std::int64_t start = clock_ns();
    if (first_start == 0) first_start = start;
    pthread_mutex_lock(&the_mutex);
    last_end = clock_ns();
    waited += last_end - start;
    pthread_mutex_unlock(&the_mutex);
  };
  const std::int64_t taken = clock_ns();
  pthread_mutex_lock(&the_mutex);
  pause_for(100ms);
  std::thread first = blocked_on(the_mutex, wait);
  pause_for(100ms);
  std::thread second = blocked_on(the_mutex, wait);
  pause_for(200ms);
  pthread_mutex_unlock(&the_mutex);
  first.join();
  second.join();
  tell("held", clock_ns() - taken);
  tell("waited", waited);
  tell("wall", last_end - first_start);
}

SCENARIO(waits_on_two_locks_of_one_origin) {
  std::vector<pthread_mutex_t> mutexes(2);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
  std::int64_t wall = 0;
  // Enough rounds for the wait logs to be merged while the program runs.
  for (int round = 0; round < 200; ++round) {
    std::array<std::int64_t, 2> starts{};
    std::array<std::int64_t, 2> ends{};
    std::array<std::thread, 2> waiters;
    for (std::size_t i = 0; i < 2; ++i) {
      pthread_mutex_lock(&mutexes[i]);
      waiters[i] = blocked_on(mutexes[i], [&, i] {
        starts[i] = clock_ns();
        pthread_mutex_lock(&mutexes[i]);
        ends[i] = clock_ns();
        pthread_mutex_unlock(&mutexes[i]);
      });
    }
    pause_for(2ms);
    for (pthread_mutex_t& mutex : mutexes) pthread_mutex_unlock(&mutex);
    for (std::thread& waiter : waiters) waiter.join();
    wall += std::max(ends[0], ends[1]) - starts[0];
  }
  tell("wall", wall);
}

SCENARIO(sleeping_on_a_condition) {
  pthread_mutex_lock(&the_mutex);
  const timespec soon = deadline_in(150ms);
  pthread_cond_timedwait(&the_condition, &the_mutex, &soon);
  const timespec also_soon = deadline_in(150ms, CLOCK_MONOTONIC);
  pthread_cond_clockwait(&the_condition, &the_mutex, CLOCK_MONOTONIC, &also_soon);
  pthread_mutex_unlock(&the_mutex);
  pthread_cond_signal(&the_condition);

  const auto sleep = [] {
    pthread_mutex_lock(&the_mutex);
    pthread_cond_wait(&the_condition, &the_mutex);
    pthread_mutex_unlock(&the_mutex);
  };
  std::thread first = blocked_on(the_condition, sleep);
  std::thread second = blocked_on(the_condition, sleep);
  pause_for(50ms);
  pthread_cond_broadcast(&the_condition);
  first.join();
  second.join();
}

template <typename Mutex, int kTimes>
FRAME void tenant(void* place) {
  auto* const mutex = new (place) Mutex;
  for (int i = 0; i < kTimes; ++i) const std::lock_guard lock(*mutex);
  mutex->~Mutex();
  no_tail_call();
}

SCENARIO(reused_addresses) {
  std::vector<std::uint64_t> place(8);
  in_threads(1, [&] {
    for (int round = 0; round < 5000; ++round) {
      tenant<std::mutex, 1>(place.data());
      tenant<std::mutex, 2>(place.data());
      tenant<std::shared_mutex, 3>(place.data());
      tenant<std::shared_mutex, 4>(place.data());
    }
  });
}

SCENARIO(copied_mutex) {
  lock_times(the_mutex, 5000);
  std::memcpy(&other_mutex, &the_mutex, sizeof the_mutex);
  lock_times(other_mutex, 3);
}

FRAME void make_many(std::vector<pthread_mutex_t>& mutexes) {
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
}

SCENARIO(many_locks) {
  std::vector<pthread_mutex_t> mutexes(number_argument(0));
  make_many(mutexes);
  in_threads(4, [&] {
    for (pthread_mutex_t& mutex : mutexes) lock_times(mutex, 1);
  });
}

std::array<std::mutex, 20'000> huge_array;

FRAME static void make_one(pthread_mutex_t& mutex) {
  pthread_mutex_init(&mutex, nullptr);
  no_tail_call();
}

SCENARIO(static_after_many_on_the_heap) {
  std::vector<pthread_mutex_t> on_heap(1000);
  std::vector<pthread_mutex_t*> all;
  all.reserve(on_heap.size() + 1);
  for (pthread_mutex_t& mutex : on_heap) all.push_back(&mutex);
  all.push_back(&the_mutex);
  for (pthread_mutex_t* const mutex : all) make_one(*mutex);
  for (pthread_mutex_t* const mutex : all) lock_times(*mutex, 1);
  contend(the_mutex);
}

/// Far more than a thread has home slots for.
SCENARIO(released_by_another_thread) {
  static std::array<pthread_spinlock_t, 100> spinlocks;
  for (pthread_spinlock_t& each : spinlocks) pthread_spin_init(&each, PTHREAD_PROCESS_PRIVATE);
  for (int round = 0; round < 3; ++round) {
    for (pthread_spinlock_t& each : spinlocks) pthread_spin_lock(&each);
    in_threads(1, [] {
      for (pthread_spinlock_t& each : std::span(spinlocks).subspan(1)) pthread_spin_unlock(&each);
    });
    if (round < 2) pthread_spin_unlock(spinlocks.data());
  }
}

SCENARIO(huge_static_array) {
  in_threads(2, [] {
    for (std::mutex& mutex : huge_array) const std::lock_guard lock(mutex);
  });
}

SCENARIO(all_held_at_once) {
  std::vector<pthread_mutex_t> mutexes(50'000);
  make_many(mutexes);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_lock(&mutex);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_unlock(&mutex);
}

SCENARIO(thread_churn) {
  for (long i = 0; i < number_argument(0); ++i) in_threads(1, [] { lock_times(the_mutex, 1); });
}

FRAME void hold_for(std::chrono::nanoseconds length, std::int64_t& held) {
  pthread_mutex_lock(&the_mutex);
  if (length > 0ns) {
    const std::int64_t start = clock_ns();
    busy_for(length);
    held += clock_ns() - start;
  }
  pthread_mutex_unlock(&the_mutex);
}

SCENARIO(one_long_hold_among_millions) {
  in_threads(1, [] {});
  std::int64_t held = 0;
  const std::int64_t start = clock_ns();
  for (int i = 0; i < 5'000'000; ++i) {
    pthread_mutex_lock(&the_mutex);
    if (i == 4'000'000) held = pause_after_a_beat(80ms);
    pthread_mutex_unlock(&the_mutex);
  }
  tell("long", held);
  tell("all", clock_ns() - start);
}

SCENARIO(periodic_holds) {
  in_threads(1, [] {});
  std::int64_t held = 0;
  for (long i = 0; i < 20'000; ++i) hold_for(i % 2 == 0 ? 16us : 2us, held);
  tell("held", held);
}

SCENARIO(rare_lock_in_a_busy_thread) {
  in_threads(1, [] {});
  std::int64_t held = 0;
  for (int i = 0; i < 20; ++i) {
    for (const std::int64_t end = clock_ns() + 5'000'000; clock_ns() < end;)
      lock_times(other_mutex, 100);
    hold_for(300us, held);
  }
}

pthread_spinlock_t the_spinlock;
mtx_t c11_mutex;
cnd_t c11_condition;
sem_t the_semaphore;
pthread_barrier_t the_barrier;

SCENARIO(other_primitives) {
  pthread_spin_init(&the_spinlock, PTHREAD_PROCESS_PRIVATE);
  mtx_init(&c11_mutex, mtx_timed);
  cnd_init(&c11_condition);
  sem_init(&the_semaphore, 0, 0);
  pthread_barrier_init(&the_barrier, nullptr, 2);
  std::array<thrd_t, 2> threads{};
  for (thrd_t& thread : threads) {
    thrd_create(
        &thread,
        [](void*) {
          for (int i = 0; i < 1000; ++i) {
            pthread_spin_lock(&the_spinlock);
            pthread_spin_unlock(&the_spinlock);
            mtx_lock(&c11_mutex);
            mtx_unlock(&c11_mutex);
          }
          pthread_barrier_wait(&the_barrier);
          return 0;
        },
        nullptr);
  }
  for (const thrd_t thread : threads) thrd_join(thread, nullptr);
  const timespec past{};
  mtx_lock(&c11_mutex);
  cnd_timedwait(&c11_condition, &c11_mutex, &past);
  mtx_unlock(&c11_mutex);
  std::thread sleeper = blocked_on(the_semaphore, [] { sem_wait(&the_semaphore); });
  pause_for(50ms);
  sem_post(&the_semaphore);
  sleeper.join();
}

struct OwnLock {
  std::atomic<bool> taken{false};
  std::atomic<bool> has_waiter{false};

  void lock() {
    while (taken.exchange(true)) {
      mutrace_wait_begin(this, MUTRACE_EXCLUSIVE);
      has_waiter = true;
      std::this_thread::yield();
    }
    mutrace_acquired(this, MUTRACE_EXCLUSIVE);
  }
  void unlock() {
    mutrace_releasing(this);
    taken = false;
  }
};

FRAME std::thread hold_own_lock(OwnLock& own) {
  const std::lock_guard lock(own);
  std::thread waiter([&] { const std::lock_guard its_lock(own); });
  while (!own.has_waiter) pause_for(100us);
  pause_for(100ms);
  return waiter;
}

SCENARIO(annotated) {
  OwnLock own;
  mutrace_name(&own, "own lock");
  hold_own_lock(own).join();
  std::vector<pthread_mutex_t> mutexes(3);
  make_many(mutexes);
  mutrace_name(&mutexes[1], arguments.at(0).c_str());
  for (pthread_mutex_t& mutex : mutexes) lock_times(mutex, 7);
}

FRAME void unlock_wrongly(pthread_mutex_t& mutex) {
  pthread_mutex_unlock(&mutex);
  no_tail_call();
}

SCENARIO(misuse) {
  init_mutex(other_mutex, PTHREAD_MUTEX_ERRORCHECK);
  unlock_wrongly(other_mutex);
  pthread_mutex_lock(&the_mutex);
  pthread_mutex_destroy(&the_mutex);
  in_threads(1, [] { unlock_wrongly(the_mutex); });
}

SCENARIO(real_time) {
  pthread_mutex_t inheriting;
  init_mutex(inheriting, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT);
  lock_times(the_mutex, 1);
  lock_times(inheriting, 1);
  lock_times(other_mutex, 1);
  in_threads(1, [&] {
    const sched_param priority{1};
    tell("refused", pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority));
    lock_times(the_mutex, 1);
    lock_times(inheriting, 1);
  });
}

SCENARIO(thread_churn_with_a_locking_destructor) {
  static pthread_key_t key;
  static constexpr auto work = [](void*) { lock_times(the_mutex, 10'000); };
  static void (*volatile same_call)(void*) = work;
  pthread_key_create(&key, same_call);
  for (int i = 0; i < 200; ++i) {
    in_threads(1, [] {
      pthread_setspecific(key, &key);
      same_call(nullptr);
    });
  }
}

SCENARIO(freed_while_held) {
  std::vector<pthread_mutex_t> mutexes(50);
  make_many(mutexes);
  for (pthread_mutex_t& mutex : mutexes) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_destroy(&mutex);
  }
}
