// Locks made of sleep, with one thread that holds and never waits, and one that only waits. And
// the queues that sleep in the same ways. No name here says which is which.

#include <semaphore.h>

#include <condition_variable>
#include <mutex>
#include <semaphore>
#include <shared_mutex>

#include "tests/programs/work.hpp"

#ifdef WITH_BOOST
#include <boost/thread/mutex.hpp>
#include <boost/thread/shared_mutex.hpp>
#endif
#ifdef WITH_QT
#include <QReadWriteLock>
#include <QSemaphore>
#endif
#ifdef WITH_GLIB
#include <glib.h>
#endif
#ifdef WITH_SQLITE
#include <sqlite3.h>
#endif

constexpr int kTurns = 12;
std::atomic<int> begun;
std::atomic<int> done;

static void await_count(const std::atomic<int>& count, int wanted) {
  do {
    pause_for(5ms);
  } while (count < wanted);
}

/// The functions of the two sides are NAME_owner and NAME_victim.
#define LONE_HOLDER(name, take, release, take_as_victim, release_as_victim) \
  FRAME static void name##_owner(int turn) {                                \
    take;                                                                   \
    begun = turn;                                                           \
    pause_for(40ms);                                                        \
    release;                                                                \
    no_tail_call();                                                         \
  }                                                                         \
  FRAME static void name##_victim() {                                       \
    take_as_victim;                                                         \
    busy_for(200us);                                                        \
    release_as_victim;                                                      \
    no_tail_call();                                                         \
  }                                                                         \
  SCENARIO(name) { take_turns(name##_owner, name##_victim); }

[[maybe_unused]] static void take_turns(void (*owner)(int), void (*victim)()) {
  std::thread other([=] {
    for (int turn = 1; turn <= kTurns; done = turn++) {
      await_count(begun, turn);
      victim();
    }
  });
  for (int turn = 1; turn <= kTurns; await_count(done, turn++)) owner(turn);
  other.join();
}

[[maybe_unused]] static void feed_pool(void (*push)(), void (*pop)()) {
  std::thread producer([=] {
    for (int i = 0; i < 30; ++i) {
      pause_for(10ms);
      push();
    }
  });
  in_threads(3, [=] {
    for (int i = 0; i < 10; ++i) pop();
  });
  producer.join();
}

#if defined(WITH_BOOST)
boost::shared_mutex table;
LONE_HOLDER(boost_shared, table.lock(), table.unlock(), table.lock_shared(), table.unlock_shared())
LONE_HOLDER(boost_timed, table.lock(), table.unlock(),
            table.try_lock_for(boost::chrono::seconds(60)), table.unlock())

#elif defined(WITH_QT)
QReadWriteLock table;
LONE_HOLDER(qt_readers, table.lockForWrite(), table.unlock(), table.lockForRead(), table.unlock())

QSemaphore jobs;
SCENARIO(fed_pool) {
  feed_pool([] { jobs.release(); }, [] { jobs.acquire(); });
}

#elif defined(WITH_GLIB)
GAsyncQueue* const jobs = g_async_queue_new();
SCENARIO(fed_pool) {
  feed_pool([] { g_async_queue_push(jobs, jobs); }, [] { g_async_queue_pop(jobs); });
}

#elif defined(WITH_SQLITE)
FRAME static void run(const char* statement) {
  thread_local sqlite3* database = nullptr;
  if (database == nullptr) {
    sqlite3_open("database", &database);
    sqlite3_busy_timeout(database, 60'000);
    sqlite3_exec(database, "PRAGMA synchronous=OFF", nullptr, nullptr, nullptr);
  }
  if (sqlite3_exec(database, statement, nullptr, nullptr, nullptr) != SQLITE_OK) std::abort();
}
LONE_HOLDER(busy_handler, run("BEGIN IMMEDIATE"), run("COMMIT"), run("BEGIN IMMEDIATE"),
            run("COMMIT"))

#else
std::mutex mutex;
std::condition_variable changed;
bool is_in_use;

static void begin_use() {
  std::unique_lock guard(mutex);
  changed.wait(guard, [] { return !is_in_use; });
  is_in_use = true;
}
static void end_use() {
  const std::lock_guard guard(mutex);
  is_in_use = false;
  changed.notify_one();
}
LONE_HOLDER(flag, begin_use(), end_use(), begin_use(), end_use())

std::binary_semaphore permit(1);
LONE_HOLDER(binary, permit.acquire(), permit.release(), permit.acquire(), permit.release())

// libc++ makes these two of condition variables.
std::timed_mutex timed_mutex;
LONE_HOLDER(timed, timed_mutex.lock(), timed_mutex.unlock(), (void)timed_mutex.try_lock_for(60s),
            timed_mutex.unlock())
std::shared_timed_mutex table;
LONE_HOLDER(shared_timed, table.lock(), table.unlock(), (void)table.try_lock_shared_for(60s),
            table.unlock_shared())

std::atomic<bool> is_taken;
static void poll_for_turn() {
  for (auto delay = 50us; is_taken.exchange(true); delay = std::min(2 * delay, 2000us))
    pause_for(delay);
}
LONE_HOLDER(backing_off, poll_for_turn(), is_taken = false, poll_for_turn(), is_taken = false)

static void spin_for_turn() {
  while (is_taken.exchange(true)) std::this_thread::yield();
}
LONE_HOLDER(yielding, spin_for_turn(), is_taken = false, spin_for_turn(), is_taken = false)

std::atomic<int> jobs;
static void feed_through_atomic() {
  feed_pool(
      [] {
        ++jobs;
        jobs.notify_all();
      },
      [] {
        for (int left = jobs; left == 0 || !jobs.compare_exchange_strong(left, left - 1);
             left = jobs)
          jobs.wait(0);
      });
}
SCENARIO(fed_pool) { feed_through_atomic(); }

/// Each of the yields before a sleep gives the CPU away.
SCENARIO(fed_pool_on_a_busy_cpu) {
  keep_to_one_cpu();
  const std::jthread hog([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
    }
  });
  feed_through_atomic();
}

/// Jobs come in bursts, and a sleep stands for each one's work.
SCENARIO(sleeping_jobs) {
  static sem_t ready;
  sem_init(&ready, 0, 0);
  feed_pool(
      [] {
        for (int i = 0; i < 4; ++i) sem_post(&ready);
      },
      [] {
        for (int i = 0; i < 4; ++i) {
          sem_wait(&ready);
          pause_for(2ms);
        }
      });
}

/// One condition variable serves both ends.
SCENARIO(bounded_queue) {
  static int items = 0;
  static constexpr auto change = [](int by) {
    std::unique_lock guard(mutex);
    changed.wait(guard, [=] { return items + by >= 0 && items + by <= 30; });
    items += by;
    changed.notify_all();
  };
  std::thread consumer([] {
    for (int i = 0; i < 30; ++i) change(-1);
  });
  for (int i = 0; i < 30; ++i) {
    pause_for(10ms);
    change(1);
  }
  consumer.join();
}
#endif
