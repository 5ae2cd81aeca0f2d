// Ways to hang for good, and ways to be slow that look like them. Each runs until it is killed.

#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "tests/programs/scenario.hpp"

pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t account_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

namespace {

std::atomic<int> stage;

void await_stage(int wanted) {
  while (stage < wanted) pause_for(200us);
}

/// Tells the test which process to look at.
void announce() { std::ofstream("victim") << getpid() << '\n'; }

/// The rest of a server goes on, so the hang must be told from its cause.
void keep_ticking() {
  std::thread([] {
    for (;;) pause_for(20ms);
  }).detach();
}

FRAME void sign_off() {
  pthread_mutex_lock(&session_lock);
  pthread_mutex_unlock(&session_lock);
  no_tail_call();
}

FRAME void* send_reply(void* how) {
  pthread_mutex_lock(&session_lock);
  stage = 1;
  await_stage(2);
  if (how != nullptr) pthread_exit(nullptr);
  for (;;) pause();
}

FRAME void rotate_log() {
  arguments.at(0) == "mutex"    ? pthread_mutex_lock(&session_lock)
  : arguments.at(0) == "reader" ? pthread_rwlock_rdlock(&table_lock)
                                : pthread_rwlock_wrlock(&table_lock);
  stage = 1;
  await_stage(2);
  arguments.at(0) == "mutex" ? pthread_mutex_unlock(&session_lock)
                             : pthread_rwlock_unlock(&table_lock);
  no_tail_call();
}

FRAME void drop_table() {
  pthread_rwlock_wrlock(&table_lock);
  pthread_rwlock_unlock(&table_lock);
  no_tail_call();
}

FRAME void shut_down(std::thread& worker) {
  pthread_mutex_lock(&session_lock);
  stage = 1;
  worker.join();
  pthread_mutex_unlock(&session_lock);
}

FRAME int read_config() {
  stage = 1;
  await_stage(2);
  sign_off();
  return 1;
}

FRAME int start_pool();

FRAME int config() {
  if (arguments.at(0) == "static") {
    static const int value = read_config();
    return value;
  }
  if (arguments.at(0) == "pool") {
    static const int value = start_pool();
    return value;
  }
  static std::once_flag once;
  std::call_once(once, read_config);
  return 1;
}

int start_pool() {
  std::thread(config).join();
  return 1;
}

FRAME void poll_for_session() {
  for (timespec deadline = deadline_in(5ms);
       pthread_mutex_timedlock(&session_lock, &deadline) != 0;)
    deadline = deadline_in(5ms);
  no_tail_call();
}

FRAME void log_in() {
  pthread_rwlock_rdlock(&table_lock);
  stage = 1;
  await_stage(2);
  sign_off();
  pthread_rwlock_unlock(&table_lock);
  no_tail_call();
}

FRAME void hold_while(void (*work)()) {
  pthread_mutex_lock(&session_lock);
  std::thread waiter = blocked_on(session_lock, sign_off);
  announce();
  work();
  waiter.join();
}

void sleep_on() {
  for (;;) pause_for(1h);
}

}  // namespace

/// cancelled | exits, and then early | late: whether the waiter comes before the end.
SCENARIO(owner_ends) {
  keep_ticking();
  pthread_t owner{};
  pthread_create(&owner, nullptr, send_reply, arguments.at(0) == "exits" ? &owner : nullptr);
  await_stage(1);
  std::thread waiter;
  if (arguments.at(1) == "early") waiter = blocked_on(session_lock, sign_off);
  stage = 2;
  if (arguments.at(0) == "cancelled") pthread_cancel(owner);
  pthread_join(owner, nullptr);
  announce();
  waiter.joinable() ? waiter.join() : sign_off();
}

/// mutex | reader | writer
SCENARIO(held_at_fork) {
  std::thread holder([] {
    rotate_log();
    await_stage(3);
  });
  await_stage(1);
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    announce();
    arguments.at(0) == "mutex" ? sign_off() : drop_table();
    _exit(0);
  }
  stage = 2;
  while (wait(nullptr) < 0) {
  }
  stage = 3;
  holder.join();
}

/// With the number of threads between the one that joins and the one that waits.
SCENARIO(joins_its_waiter) {
  keep_ticking();
  std::thread worker([] {
    await_stage(1);
    number_argument(0) == 0 ? sign_off() : std::thread(sign_off).join();
  });
  announce();
  shut_down(worker);
}

/// static | once
SCENARIO(initializer_needs_a_lock) {
  keep_ticking();
  pthread_mutex_lock(&session_lock);
  std::thread other(config);
  await_stage(1);
  stage = 2;
  announce();
  config();
  other.join();
}

/// pool
SCENARIO(initializer_joins) {
  keep_ticking();
  announce();
  config();
}

SCENARIO(retries) {
  keep_ticking();
  std::thread other([] {
    pthread_mutex_lock(&account_lock);
    stage = 1;
    await_stage(2);
    poll_for_session();
  });
  await_stage(1);
  pthread_mutex_lock(&session_lock);
  stage = 2;
  announce();
  pthread_mutex_lock(&account_lock);
  other.join();
}

SCENARIO(through_a_reader) {
  keep_ticking();
  std::thread reader(log_in);
  await_stage(1);
  pthread_mutex_lock(&session_lock);
  stage = 2;
  announce();
  drop_table();
  reader.join();
}

/// A holder waits for a signal that only its waiter would give.
SCENARIO(standstill) {
  hold_while([] {
    std::mutex mutex;
    std::condition_variable never;
    std::unique_lock lock(mutex);
    never.wait(lock, [] { return false; });
  });
}

SCENARIO(slow_sleep) { hold_while(sleep_on); }

SCENARIO(slow_computing) {
  hold_while([] {
    for (;;) busy_for(1s);
  });
}

SCENARIO(slow_input) {
  hold_while([] {
    std::array<int, 2> ends{};
    pipe(ends.data());
    read(ends[0], ends.data(), 1);
  });
}

SCENARIO(slow_join) {
  hold_while([] { std::thread(sleep_on).join(); });
}

/// A signal handler may post it.
SCENARIO(slow_semaphore) {
  hold_while([] {
    sem_t posted;
    sem_init(&posted, 0, 0);
    while (sem_wait(&posted) != 0) {
    }
  });
}

SCENARIO(slow_with_retries) {
  hold_while([] {
    std::thread poller(poll_for_session);
    sleep_on();
  });
}

/// The writer's obstacle is a reader that sleeps, and not the thread that waits behind the writer.
SCENARIO(slow_reader) {
  std::thread reader([] {
    pthread_rwlock_rdlock(&table_lock);
    stage = 1;
    sleep_on();
  });
  await_stage(1);
  hold_while(drop_table);
}

/// Two threads are in each other's way, but one lets go between its tries.
SCENARIO(slow_backing_off) {
  std::thread other([] {
    for (await_stage(1);;) {
      pthread_mutex_lock(&account_lock);
      const timespec deadline = deadline_in(20ms);
      pthread_mutex_timedlock(&session_lock, &deadline);
      pthread_mutex_unlock(&account_lock);
    }
  });
  hold_while([] {
    for (stage = 1;;) lock_times(account_lock, 1);
  });
}

/// One that has ended leaves a lock to another to unlock.
SCENARIO(slow_after_a_hand_over) {
  std::thread([] { pthread_mutex_lock(&session_lock); }).join();
  pthread_mutex_unlock(&session_lock);
  hold_while(sleep_on);
}
