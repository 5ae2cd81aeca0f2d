// Locks other than a pthread lock call, with nothing but glibc and libstdc++.

#include <link.h>
#include <linux/futex.h>

#include <malloc.h>
#include <condition_variable>
#include <mutex>

#include "tests/programs/long_hold.hpp"

std::mutex state_mutex;
std::condition_variable state_changed;
std::atomic<int> sleepers;
bool is_ready;
std::atomic<std::int64_t> signalled_at;
std::atomic<std::int64_t> waited;

FRAME static void retake_waiter() {
  waited -= clock_ns();
  std::unique_lock lock(state_mutex);
  waited += clock_ns();
  ++sleepers;
  state_changed.wait(lock, [] { return is_ready; });
  waited += clock_ns() - signalled_at;
}

FRAME static void retake_holder(int count) {
  while (sleepers < count) pause_for(1ms);
  pause_for(100ms);
  waited -= clock_ns();
  const std::lock_guard lock(state_mutex);
  waited += clock_ns();
  is_ready = true;
  signalled_at = clock_ns();
  count == 1 ? state_changed.notify_one() : state_changed.notify_all();
  hold_for_long();
}

static void retakes(int count) {
  std::thread holder(retake_holder, count);
  in_threads(count, retake_waiter);
  holder.join();
  tell("waited", waited);
}

SCENARIO(retake) { retakes(1); }
SCENARIO(herd) { retakes(4); }

FRAME static int load_table() {
  keep_others_waiting();
  return getpid();
}
FRAME static int the_table() {
  static const int lookup_table = load_table();
  return lookup_table;
}
LONG_HOLD(local_static, sleepers = the_table(), sleepers = the_table(), , )

std::once_flag config_flag;
LONG_HOLD(call_once, std::call_once(config_flag, keep_others_waiting),
          std::call_once(config_flag, keep_others_waiting), , )

pthread_once_t setup_once = PTHREAD_ONCE_INIT;
LONG_HOLD(posix_once, pthread_once(&setup_once, keep_others_waiting),
          pthread_once(&setup_once, keep_others_waiting), , )

/// Its names say nothing of what it is.
struct Turnstile {
  std::atomic<int> word;

  FRAME void pass() {
    int free = 0;
    if (word.compare_exchange_strong(free, 1)) return;
    while (word.exchange(2) != 0) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
  FRAME void leave() {
    if (word.exchange(0) == 2) syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    no_tail_call();
  }
} turnstile;
LONG_HOLD_OF(own_futex, turnstile.pass(), turnstile.leave())

FILE* const log_file = std::fopen("/dev/null", "w");
LONG_HOLD(stream, flockfile(log_file), std::fprintf(log_file, "%d\n", getpid()),
          funlockfile(log_file), )
LONG_HOLD(standard_output, flockfile(stdout), std::printf("pid %d\n", getpid()),
          funlockfile(stdout), )

/// The holder of this stream's lock is inside glibc, with no call to tell of it.
FILE* const slow_file =
    fopencookie(nullptr, "w", {.write = [](void*, const char*, std::size_t size) {
                  if (!is_held) keep_others_waiting();
                  return static_cast<ssize_t>(size);
                }});
LONG_HOLD(slow_write, (std::fputs("text", slow_file), std::fflush(slow_file)),
          std::fputs("more", slow_file), , )

/// malloc_stats() writes to stderr while it has the arena's lock.
FRAME static void allocate() {
  void* volatile block = std::malloc(4000);
  std::free(block);
  no_tail_call();
}
LONG_HOLD(arena, (std::setbuf(stderr = slow_file, nullptr), malloc_stats()), allocate(), , )

static int slowly(dl_phdr_info* /*module*/, std::size_t /*size*/, void* /*data*/) {
  if (!is_held) keep_others_waiting();
  return 1;
}
LONG_HOLD(loader, dl_iterate_phdr(slowly, nullptr), dl_iterate_phdr(slowly, nullptr), , )

static void crowd(void (*work)()) {
  in_threads(4, [=] {
    while (is_kept_in()) {
      for (int i = 0; i < 1000; ++i) work();
    }
  });
}

FRAME static void allocating_waiter() {
  allocate();
  no_tail_call();
}
SCENARIO(allocating) { crowd(allocating_waiter); }

FRAME static void drawing_waiter() {
  std::rand();  // NOLINT(cert-msc30-c,cert-msc50-cpp,concurrency-mt-unsafe)
  no_tail_call();
}
SCENARIO(drawing) { crowd(drawing_waiter); }

FRAME static void dating_waiter() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  no_tail_call();
}
SCENARIO(dating) { crowd(dating_waiter); }

/// Each thread holds what the other waits for, and only one of the two is a pthread lock.
SCENARIO(stream_deadlock) {
  flockfile(log_file);
  std::thread other = blocked_on(*static_cast<int*>(log_file->_lock), [] {
    const std::lock_guard lock(state_mutex);
    std::fputs("text", log_file);
  });
  std::thread([] {
    stay_until_seen();
    die_stuck();
  }).detach();
  state_mutex.lock();
}

SCENARIO(once_deadlock) {
  state_mutex.lock();
  std::thread other =
      blocked_on(state_mutex, [] { pthread_once(&setup_once, [] { state_mutex.lock(); }); });
  std::thread([] {
    stay_until_seen();
    die_stuck();
  }).detach();
  pthread_once(&setup_once, [] {});
}
