// Time that is lost to a lock, though no thread blocks in a lock call of pthread's.

#include <sys/file.h>
#include <sys/sem.h>
#include <sys/wait.h>

#include <mutex>
#include <utility>

#include "tests/programs/scenario.hpp"

std::atomic<std::int64_t> waited;

static void timed(std::atomic<std::int64_t>& total, auto work) {
  const std::int64_t start = clock_ns();
  work();
  total += clock_ns() - start;
}

pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

FRAME static void poller(void (*pause)()) {
  timed(waited, [=] {
    while (pthread_mutex_trylock(&cache_lock) != 0) pause();
  });
  pause_for(20ms);
  pthread_mutex_unlock(&cache_lock);
  no_tail_call();
}

static void poll_with(void (*pause)()) {
  in_threads(4, [=] {
    for (int i = 0; i < 6; ++i) {
      poller(pause);
      pause_for(3ms);
    }
  });
  tell("waited", waited);
}
SCENARIO(try_and_sleep) {
  poll_with([] { usleep(4000); });
}
SCENARIO(try_and_yield) {
  poll_with([] { sched_yield(); });
}

/// It finds another lock taken each time, and has no need of any.
SCENARIO(janitor) {
  static std::array<std::mutex, 30> buckets;
  for (std::mutex& bucket : buckets) bucket.lock();
  in_threads(1, [] {
    for (std::mutex& bucket : buckets) {
      if (bucket.try_lock()) std::abort();
      pause_for(10ms);
    }
  });
  for (std::mutex& bucket : buckets) bucket.unlock();
}

/// A child has the lock for half a second. The parent has one thread, and takes no other lock.
FRAME static void wait_behind_child(auto take, auto release) {
  std::array<int, 2> ends{};
  pipe(ends.data());
  char byte = 0;
  const pid_t child = fork();
  if (child == 0) {
    take();
    write(ends[1], &byte, 1);
    is_kept_in() ? stay_until_seen() : pause_for(500ms);
    release();
    _exit(0);
  }
  read(ends[0], &byte, 1);
  timed(waited, take);
  release();
  tell("waited", waited);
  tell("holder", child);
  waitpid(child, nullptr, 0);
}

static int ledger() {
  thread_local const int file = open("ledger.lock", O_RDWR | O_CREAT, 0600);
  return file;
}

SCENARIO(whole_file) {
  wait_behind_child([] { flock(ledger(), LOCK_EX); }, [] { flock(ledger(), LOCK_UN); });
}

static void set_range(int command, short type) {
  struct flock range {
    .l_type = type, .l_len = 10
  };
  if (fcntl(ledger(), command, &range) != 0) std::abort();
}
SCENARIO(byte_range) {
  wait_behind_child([] { set_range(F_SETLKW, F_WRLCK); }, [] { set_range(F_SETLK, F_UNLCK); });
}
SCENARIO(open_file_range) {
  wait_behind_child([] { set_range(F_OFD_SETLKW, F_WRLCK); },
                    [] { set_range(F_OFD_SETLK, F_UNLCK); });
}
SCENARIO(region) {
  wait_behind_child([] { lockf(ledger(), F_LOCK, 0); }, [] { lockf(ledger(), F_ULOCK, 0); });
}
SCENARIO(polled_file) {
  wait_behind_child(
      [] {
        while (flock(ledger(), LOCK_EX | LOCK_NB) != 0) usleep(5000);
      },
      [] { flock(ledger(), LOCK_UN); });
}

const auto add_to = [](int set, short amount) {
  sembuf operation{0, amount, 0};
  if (semop(set, &operation, 1) != 0) std::abort();
};
SCENARIO(system_v) {
  const int set = semget(IPC_PRIVATE, 1, 0600);
  add_to(set, 1);
  wait_behind_child([=] { add_to(set, -1); }, [=] { add_to(set, 1); });
  semctl(set, 0, IPC_RMID);
}
SCENARIO(system_v_signal) {
  const int set = semget(IPC_PRIVATE, 1, 0600);
  std::thread consumer([=] { add_to(set, -1); });
  stay_until_seen();
  add_to(set, 1);
  consumer.join();
  semctl(set, 0, IPC_RMID);
}

/// What the calls give where they fail.
SCENARIO(results) {
  const auto show = [](const char* name, int result) {
    std::printf("%s %d %d\n", name, result, std::exchange(errno, EDOM));
  };
  const int set = semget(IPC_PRIVATE, 1, 0600);
  const int other = open("ledger.lock", O_RDWR | O_CREAT, 0600);
  sembuf take{0, -1, 0};
  sembuf try_to_take{0, -1, IPC_NOWAIT};
  sembuf post{0, 1, 0};
  const timespec no_time{0, -1};
  const timespec moment{0, 1'000'000};
  auto* volatile nowhere = reinterpret_cast<timespec*>(8);
  errno = EDOM;
  show("bad file", flock(-1, LOCK_EX));
  show("bad operation", flock(other, 0));
  show("free", flock(ledger(), LOCK_EX));
  show("taken", flock(other, LOCK_SH | LOCK_NB));
  show("bad range", fcntl(other, F_SETLKW, nowhere));
  show("flags", fcntl(other, F_GETFL));
  show("bad region", lockf(-1, F_LOCK, 0));
  show("bad operations", semop(set, reinterpret_cast<sembuf*>(nowhere), 1));
  show("no wait", semop(set, &try_to_take, 1));
  show("bad limit", semtimedop(set, &post, 1, &no_time));
  show("limit nowhere", semtimedop(set, &post, 1, nowhere));
  show("timeout", semtimedop(set, &take, 1, &moment));
  show("value", semctl(set, 0, GETVAL));
  in_threads(1, [&] {
    show("bad time", nanosleep(&no_time, nullptr));
    show("time nowhere", nanosleep(nowhere, nullptr));
    show("bad clock", clock_nanosleep(-77, 0, &moment, nullptr));
    show("sleep", usleep(10));
    show("yield", sched_yield());
  });
  semctl(set, 0, IPC_RMID);
}

FRAME static void flood(int descriptor) {
  const std::vector<char> bytes(1 << 20);
  write(descriptor, bytes.data(), bytes.size());
  no_tail_call();
}
SCENARIO(full_pipe) {
  std::array<int, 2> ends{};
  pipe(ends.data());
  std::thread writer([&] {
    flood(ends[1]);
    close(ends[1]);
  });
  stay_until_seen();
  for (std::array<char, 4096> bytes; read(ends[0], bytes.data(), bytes.size()) > 0;) {
  }
  writer.join();
}

SCENARIO(timers) {
  std::atomic<bool> is_over = false;
  std::thread ticker([&] {
    while (!is_over) pause_for(2ms);
  });
  in_threads(3, [] {
    for (int i = 0; i < 40; ++i) {
      lock_times(cache_lock, 1);
      pause_for(10ms);
    }
  });
  is_over = true;
  ticker.join();
}

struct alignas(128) Shelf {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
};
std::array<Shelf, 2> shelves;

FRAME static void look_up(Shelf& shelf) {
  pthread_rwlock_rdlock(&shelf.lock);
  pthread_rwlock_unlock(&shelf.lock);
  no_tail_call();
}
static void read_from(std::size_t count) {
  std::atomic<std::size_t> threads = 0;
  in_threads(2, [&] {
    Shelf& shelf = shelves.at(threads++ % count);
    for (int i = 0; i < 6'000'000; ++i) look_up(shelf);
  });
}
SCENARIO(readers_of_one) { read_from(1); }
SCENARIO(readers_of_their_own) { read_from(2); }

/// Threads work, wait for a lock and sleep, and tell what their own clocks say of that. The
/// arguments are their number, and the microseconds of work inside and outside the lock.
SCENARIO(shares) {
  static std::atomic<std::int64_t> lives;
  static std::atomic<std::int64_t> running;
  static std::atomic<std::int64_t> idle;
  const auto cpu_ns = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  const auto work = [&](long microseconds) {
    for (const std::int64_t end = cpu_ns() + microseconds * 1000; cpu_ns() < end;) {
    }
  };
  // The wait for a CPU at the end of a sleep is no part of that.
  const auto rest = [] {
    pause_for(5ms);
    idle += 5'000'000;
  };
  const std::int64_t start = clock_ns();
  in_threads(static_cast<int>(number_argument(0)), [&] {
    timed(lives, [&] {
      while (clock_ns() < start + 1'500'000'000) {
        timed(waited, [] { pthread_mutex_lock(&cache_lock); });
        work(number_argument(1));
        pthread_mutex_unlock(&cache_lock);
        work(number_argument(2));
        rest();
      }
    });
    running += cpu_ns();
  });
  const std::int64_t joining = clock_ns() - start;
  tell("lives", lives + joining);
  tell("running", running);
  tell("waited", waited);
  tell("idle", idle + joining);
}
