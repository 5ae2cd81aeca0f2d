// Each kind of call, made so often that nearly all take the quick path.

#include <semaphore.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <random>

#include "preload/include/mutrace.h"
#include "tests/programs/scenario.hpp"

constexpr int kTimes = 50'000;

pthread_spinlock_t the_spinlock;
pthread_mutex_t the_shared_mutex;
pthread_mutex_t the_recursive_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
std::array<pthread_mutex_t, 64> the_array;
int the_annotated_lock;
pthread_cond_t the_condition = PTHREAD_COND_INITIALIZER;
sem_t the_tickets;
sem_t the_turnstile;

/// In each of two threads, one after the other.
template <typename Work>
void repeat(Work work) {
  for (int thread = 0; thread < 2; ++thread) {
    in_threads(1, [&] {
      for (int i = 0; i < kTimes; ++i) work();
    });
  }
}

SCENARIO(locks) {
  pthread_spin_init(&the_spinlock, PTHREAD_PROCESS_PRIVATE);
  init_mutex(the_shared_mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED,
             PTHREAD_PROCESS_SHARED);
  repeat([] {
    pthread_spin_lock(&the_spinlock);
    lock_times(the_shared_mutex, 1);
    pthread_spin_unlock(&the_spinlock);

    pthread_mutex_lock(&the_recursive_mutex);
    lock_times(the_recursive_mutex, 2);
    pthread_mutex_unlock(&the_recursive_mutex);

    for (int i = 0; i < 2; ++i) pthread_rwlock_rdlock(&the_rwlock);
    for (int i = 0; i < 2; ++i) pthread_rwlock_unlock(&the_rwlock);
    pthread_rwlock_wrlock(&the_rwlock);
    pthread_rwlock_unlock(&the_rwlock);

    mutrace_acquired(&the_annotated_lock, MUTRACE_EXCLUSIVE);
    mutrace_releasing(&the_annotated_lock);
  });
}

/// Their holds want the same slots, and end in another order than they began.
SCENARIO(nested) {
  for (pthread_mutex_t& mutex : the_array) pthread_mutex_init(&mutex, nullptr);
  std::minstd_rand random(1);
  repeat([&] {
    std::array<pthread_mutex_t*, 8> taken{};
    for (std::size_t i = 0; i < taken.size(); ++i)
      pthread_mutex_lock(taken[i] = &the_array[i * 8 + random() % 8]);
    std::shuffle(taken.begin(), taken.end(), random);
    for (pthread_mutex_t* const mutex : taken) pthread_mutex_unlock(mutex);
  });
}

FRAME void attempt() {
  if (pthread_mutex_trylock(&the_mutex) == 0) pthread_mutex_unlock(&the_mutex);
  no_tail_call();
}
FRAME void try_often() {
  attempt();
  no_tail_call();
}
FRAME void try_seldom() {
  attempt();
  asm volatile("nop");
}

SCENARIO(tries) {
  pthread_mutex_lock(&the_mutex);
  int turn = 0;
  repeat([&] { ++turn % 4 == 0 ? try_seldom() : try_often(); });
  pthread_mutex_unlock(&the_mutex);
  repeat(attempt);
}

SCENARIO(signals) {
  sem_init(&the_tickets, 0, 0);
  sem_init(&the_turnstile, 0, 1);
  // Only one that has been waited for is listed among the locks.
  sem_wait(&the_turnstile);
  std::thread waiter = blocked_on(the_turnstile, [] {
    sem_wait(&the_turnstile);
    sem_post(&the_turnstile);
  });
  sem_post(&the_turnstile);
  waiter.join();
  repeat([] {
    pthread_cond_signal(&the_condition);
    pthread_cond_broadcast(&the_condition);
    sem_post(&the_tickets);
    sem_wait(&the_tickets);
    sem_trywait(&the_tickets);
    sem_wait(&the_turnstile);
    sem_post(&the_turnstile);
  });
}

SCENARIO(births) {
  repeat([] {
    const auto mutex = std::make_unique<std::mutex>();
    for (int i = 0; i < 2; ++i) const std::lock_guard guard(*mutex);
    const auto condition = std::make_unique<pthread_cond_t>();
    pthread_cond_init(condition.get(), nullptr);
    pthread_cond_signal(condition.get());
    pthread_cond_destroy(condition.get());
  });
}

/// A wait on a semaphore is tried first. That must not show.
SCENARIO(semaphore_results) {
  sem_init(&the_tickets, 0, 1);
  const timespec never = deadline_in(1000s);
  for (const bool is_timed : {false, true}) {
    const auto take = [&] {
      return is_timed ? sem_timedwait(&the_tickets, &never) : sem_wait(&the_tickets);
    };
    bool was_cancelled = true;
    in_threads(1, [&] {
      pthread_cancel(pthread_self());
      take();
      was_cancelled = false;
    });
    tell("cancelled", was_cancelled ? 1 : 0);
    while (sem_trywait(&the_tickets) == 0) tell("left", 1);

    std::thread sleeper = blocked_on(the_tickets, [&] {
      errno = EDOM;
      const int result = take();
      tell("errno", result == 0 ? errno : -1);
    });
    sem_post(&the_tickets);
    sleeper.join();
    sem_post(&the_tickets);
  }
  const timespec malformed{0, -1};
  tell("malformed", sem_timedwait(&the_tickets, &malformed) == 0 ? 0 : errno);
}
