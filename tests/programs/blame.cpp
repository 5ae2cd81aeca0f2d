// Scenarios in which it is known who kept the others waiting.

#include <array>
#include <csignal>
#include <mutex>
#include <semaphore>

#include "tests/programs/scenario.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t inner_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t root_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t the_condition = PTHREAD_COND_INITIALIZER;

std::vector<std::thread> waiters;
std::atomic<std::int64_t> waited{0};

FRAME void victim(pthread_mutex_t& mutex, std::chrono::nanoseconds hold = 0ns) {
  pthread_setname_np(pthread_self(), "victim");
  const std::int64_t start = clock_ns();
  pthread_mutex_lock(&mutex);
  waited += clock_ns() - start;
  if (hold > 0ns) pause_for(hold);
  pthread_mutex_unlock(&mutex);
  no_tail_call();
}

void keep_waiting(pthread_mutex_t& mutex, int count, std::chrono::nanoseconds length) {
  for (int i = 0; i < count; ++i) waiters.push_back(blocked_on(mutex, [&] { victim(mutex); }));
  pause_for(length);
}

void join_waiters() {
  for (std::thread& waiter : waiters) waiter.join();
  waiters.clear();
}

FRAME void major_holder(pthread_mutex_t& mutex = the_mutex, int victims = 1) {
  pthread_mutex_lock(&mutex);  // the line to change
  keep_waiting(mutex, victims, 75ms);
  pthread_mutex_unlock(&mutex);
  no_tail_call();
}

/// The unlock is a tail call.
FRAME void minor_holder() {
  pthread_mutex_lock(&the_mutex);
  keep_waiting(the_mutex, 1, 25ms);
  pthread_mutex_unlock(&the_mutex);
}

FRAME void innocent_holder() {
  pthread_mutex_lock(&the_mutex);
  pause_for(100ms);
  pthread_mutex_unlock(&the_mutex);
  no_tail_call();
}

SCENARIO(two_holders) {
  if (!arguments.empty())
    init_mutex(the_mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
  std::int64_t major = 0;
  for (int round = 0; round < 3; ++round) {
    major -= waited;
    major_holder();
    join_waiters();
    major += waited;
    minor_holder();
    join_waiters();
  }
  innocent_holder();
  tell("major", major);
  tell("minor", waited - major);
}

SCENARIO(queue_of_waiters) {
  major_holder(the_mutex, 8);
  join_waiters();
}

FRAME void relock() {
  pthread_mutex_lock(&the_mutex);
  keep_waiting(the_mutex, 1, 50ms);
  pthread_mutex_unlock(&the_mutex);
  no_tail_call();
}

SCENARIO(recursive_holder) {
  init_mutex(the_mutex, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_lock(&the_mutex);
  relock();
  pthread_mutex_unlock(&the_mutex);
  join_waiters();
}

SCENARIO(holder_that_outlasts_a_timeout) {
  pthread_mutex_lock(&the_mutex);
  in_threads(1, [] {
    const timespec soon = deadline_in(100ms);
    pthread_mutex_timedlock(&the_mutex, &soon);
  });
  pthread_mutex_unlock(&the_mutex);
  no_tail_call();
}

SCENARIO(holder_that_goes_to_sleep) {
  pthread_mutex_lock(&the_mutex);
  keep_waiting(the_mutex, 1, 100ms);
  const timespec soon = deadline_in(100ms);
  pthread_cond_timedwait(&the_condition, &the_mutex, &soon);
  pthread_mutex_unlock(&the_mutex);
  join_waiters();
}

FRAME void reader(std::chrono::nanoseconds hold) {
  pthread_rwlock_rdlock(&the_rwlock);
  if (hold > 0ns) pause_for(hold);
  pthread_rwlock_unlock(&the_rwlock);
  no_tail_call();
}

FRAME void writer() {
  pthread_rwlock_wrlock(&the_rwlock);
  pthread_rwlock_unlock(&the_rwlock);
  no_tail_call();
}

/// Brief readers come and go meanwhile, and are not at fault.
SCENARIO(long_reader) {
  pthread_rwlock_rdlock(&the_rwlock);
  waiters.push_back(blocked_on(the_rwlock, writer));
  in_threads(1, [] {
    for (int i = 0; i < 100; ++i) {
      reader(0ns);
      pause_for(2ms);
    }
  });
  pthread_rwlock_unlock(&the_rwlock);
  join_waiters();
}

SCENARIO(long_writer) {
  pthread_rwlock_wrlock(&the_rwlock);
  for (int i = 0; i < 3; ++i) waiters.push_back(blocked_on(the_rwlock, [] { reader(1ms); }));
  pause_for(200ms);
  pthread_rwlock_unlock(&the_rwlock);
  join_waiters();
}

/// Each reader lets go only once the next has got in.
SCENARIO(readers_in_relay) {
  std::array<std::binary_semaphore, 2> turn{std::binary_semaphore(0), std::binary_semaphore(0)};
  const auto relay = [&](std::size_t own) {
    for (int lap = 0; lap < 25; ++lap) {
      pthread_rwlock_rdlock(&the_rwlock);
      if (own == 0 && lap == 0) waiters.push_back(blocked_on(the_rwlock, writer));
      pause_for(2ms);
      turn[1 - own].release();
      if (lap < 24 || own == 0) turn[own].acquire();
      pthread_rwlock_unlock(&the_rwlock);
    }
  };
  std::thread second([&] {
    turn[1].acquire();
    relay(1);
  });
  relay(0);
  second.join();
  join_waiters();
}

struct Shard {
  pthread_mutex_t guard;
  FRAME Shard() {
    pthread_mutex_init(&guard, nullptr);
    no_tail_call();
  }
};

SCENARIO(shards) {
  std::vector<Shard> all(8);
  for (std::size_t i = 0; i < 4; ++i) {
    major_holder(all[arguments.at(0) == "even" ? i : 5].guard);
    join_waiters();
  }
}

FRAME void spin_on_try(std::atomic<long>& failures) {
  while (pthread_mutex_trylock(&the_mutex) != 0) ++failures;
  pthread_mutex_unlock(&the_mutex);
  no_tail_call();
}

SCENARIO(try_loop) {
  std::atomic<long> failures{0};
  pthread_mutex_lock(&the_mutex);
  std::thread spinner(spin_on_try, std::ref(failures));
  while (failures < 10'000) pause_for(1ms);
  pthread_mutex_unlock(&the_mutex);
  spinner.join();
  tell("failures", failures);
}

void hold_and_take(pthread_mutex_t& held, pthread_mutex_t& wanted) {
  pthread_mutex_lock(&held);
  lock_times(wanted, 1);
  pthread_mutex_unlock(&held);
}

SCENARIO(chain) {
  pthread_mutex_lock(&root_mutex);
  waiters.push_back(blocked_on(root_mutex, [] { hold_and_take(inner_mutex, root_mutex); }));
  waiters.push_back(blocked_on(inner_mutex, [] { hold_and_take(the_mutex, inner_mutex); }));
  keep_waiting(the_mutex, 3, 200ms);
  pthread_mutex_unlock(&root_mutex);
  join_waiters();
}

/// So many that `the_mutex` finds no room among the holds that a thread looks at first.
SCENARIO(chain_behind_many_holds) {
  static std::array<pthread_mutex_t, 200> others{};
  pthread_mutex_lock(&inner_mutex);
  waiters.push_back(blocked_on(inner_mutex, [] {
    for (pthread_mutex_t& other : others) pthread_mutex_lock(&other);
    hold_and_take(the_mutex, inner_mutex);
    for (pthread_mutex_t& other : others) pthread_mutex_unlock(&other);
  }));
  keep_waiting(the_mutex, 3, 200ms);
  if (!arguments.empty()) die_stuck();
  pthread_mutex_unlock(&inner_mutex);
  join_waiters();
}

/// Many threads come and go, one at a time, before six stay runnable while another waits.
SCENARIO(crowd) {
  for (int i = 0; i < 30; ++i) in_threads(1, [] {});
  std::atomic<bool> is_over{false};
  std::thread crowd([&] {
    in_threads(6, [&] {
      while (!is_over) {
      }
    });
  });
  pthread_mutex_lock(&the_mutex);
  keep_waiting(the_mutex, 1, 0s);
  stay_until_seen();
  pthread_mutex_unlock(&the_mutex);
  is_over = true;
  crowd.join();
  join_waiters();
}

FRAME void forwards(std::atomic<bool>& go) {
  pthread_mutex_lock(&the_mutex);
  waiters.push_back(blocked_on(the_mutex, [] { hold_and_take(inner_mutex, the_mutex); }));
  go = true;
  pthread_mutex_lock(&inner_mutex);
  no_tail_call();
}

SCENARIO(crossed_locks) {
  std::atomic<bool> go{false};
  blocked_on(inner_mutex, [&] { forwards(go); }).detach();
  die_stuck();
}

SCENARIO(reader_that_wants_to_write) {
  blocked_on(the_rwlock, [] {
    pthread_rwlock_rdlock(&the_rwlock);
    writer();
  }).detach();
  die_stuck();
}

SCENARIO(stuck_without_a_cycle) {
  pthread_mutex_lock(&the_mutex);
  keep_waiting(the_mutex, 2, 100ms);
  die_stuck();
}

/// The wait is over before the inner lock is taken, at a call so hot that the hold is not timed.
SCENARIO(nested_after_a_wait) {
  pthread_mutex_lock(&root_mutex);
  std::thread nester = blocked_on(root_mutex, [&] {
    for (int i = 200'000; i >= 0; --i) {
      if (i == 0) pthread_mutex_lock(&root_mutex);
      pthread_mutex_lock(&the_mutex);
      if (i == 0) keep_waiting(the_mutex, 1, 50ms);
      pthread_mutex_unlock(&the_mutex);
    }
    pthread_mutex_unlock(&root_mutex);
  });
  pause_for(100ms);
  pthread_mutex_unlock(&root_mutex);
  nester.join();
  join_waiters();
}
