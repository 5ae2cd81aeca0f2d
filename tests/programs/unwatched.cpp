// Programs that run without the library, for mutrace attach. Most run until they are killed, and
// make the file `step` once they are worth watching.

#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <filesystem>
#include <shared_mutex>

#include "tests/programs/work.hpp"

std::mutex ledger_lock;
std::mutex journal_lock;
std::shared_mutex catalog_lock;
std::condition_variable work_arrived;
std::mutex queue_lock;

namespace {

WORK(ask_backend, poll_for(length))
WORK(compress_page, compute_for(length))

std::atomic<int> arrived;
bool computes = false;

void be_ready() {
  // For Yama, where the test's commands are no ancestors of ours.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  close(creat("step", 0666));
}

[[noreturn]] void stay() {
  for (;;) pause();
}

void start(const char* name, const std::function<void()>& work) {
  std::thread([=] {
    pthread_setname_np(pthread_self(), name);
    work();
  }).detach();
}

template <typename Lock>
FRAME void post_entry(Lock& lock) {
  const std::lock_guard guard(lock);
  no_tail_call();
}

FRAME void read_catalog() {
  const std::shared_lock guard(catalog_lock);
  no_tail_call();
}

template <typename Lock>
FRAME void close_books(Lock& lock) {
  const std::lock_guard guard(lock);
  ++arrived;
  for (;;) computes ? compress_page(1h) : ask_backend(1h);
}

/// Returns once the waiter is kept out, which it then stays.
void keep_out(const std::function<void()>& hold, const std::function<void()>& wait) {
  start("closer", hold);
  while (arrived == 0) pause_for(1ms);
  static std::atomic<int> tid;
  start("poster", [=] {
    tid = gettid();
    wait();
  });
  while (tid == 0 || futex_of(tid) == 0) pause_for(1ms);
}

void run_ledger() {
  keep_out([] { close_books(ledger_lock); }, [] { post_entry(ledger_lock); });
}

void start_pool(long threads) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_setattr_default_np(&small);
  for (long i = 0; i < threads; ++i) {
    start("pool", [i] {
      if (i % 2 != 0) stay();
      std::unique_lock lock(queue_lock);
      work_arrived.wait(lock, [] { return false; });
    });
  }
}

/// A pthread mutex of any kind.
struct Mutex {
  pthread_mutex_t mutex;
  bool is_timed = false;

  void lock() {
    const timespec deadline = deadline_in(1h);
    is_timed ? pthread_mutex_timedlock(&mutex, &deadline) : pthread_mutex_lock(&mutex);
    no_tail_call();
  }
  void unlock() { pthread_mutex_unlock(&mutex); }
} special_lock;

struct Stream {
  static void lock() { flockfile(stdout); }
  static void unlock() { funlockfile(stdout); }
} stream;

FRAME void print_entry() {
  std::fputs("", stdout);
  std::fflush(stdout);
  no_tail_call();
}

template <typename First, typename Second>
FRAME void move_entry(First& first, Second& second, int parties) {
  const std::lock_guard guard(first);
  for (++arrived; arrived < parties;) pause_for(1ms);
  post_entry(second);
}

/// Until so many threads sleep on futexes at once.
void await_sleepers(long count) {
  const auto is_asleep = [](const std::filesystem::path& task) {
    return futex_of(std::stoi(task.filename())) != 0;
  };
  while (std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), is_asleep) <
         count)
    pause_for(1ms);
}

FRAME void forget_to_unlock() { ledger_lock.lock(); }

}  // namespace

SCENARIO(mutex) {
  start_pool(2);
  run_ledger();
  be_ready();
  stay();
}

SCENARIO(computing) {
  computes = true;
  mutex();
}

/// Beside a pool of that size.
SCENARIO(taking_turns) {
  start_pool(number_argument(0));
  for (const char* const name : {"closer", "poster"}) {
    start(name, [] {
      for (;; pause_for(1ms)) {
        const std::lock_guard guard(ledger_lock);
        ask_backend(30ms);
      }
    });
  }
  be_ready();
  stay();
}

SCENARIO(special) {
  const std::string& kind = arguments.at(0);
  init_mutex(special_lock.mutex,
             kind == "recursive" ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL,
             kind == "inheriting" ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE,
             kind == "robust" ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
  special_lock.is_timed = kind == "timed";
  keep_out([] { close_books(special_lock); }, [] { post_entry(special_lock); });
  be_ready();
  stay();
}

SCENARIO(timed_and_stuck) {
  special_lock.is_timed = true;
  special_lock.lock();
  blocked_on(special_lock, [] { post_entry(special_lock); }).detach();
  be_ready();
  stay();
}

SCENARIO(heap) {
  auto* const lock = new std::mutex;
  keep_out([=] { close_books(*lock); }, [=] { post_entry(*lock); });
  be_ready();
  stay();
}

SCENARIO(readers) {
  keep_out([] { close_books(catalog_lock); }, read_catalog);
  be_ready();
  stay();
}

SCENARIO(writers) {
  keep_out([] { close_books(catalog_lock); }, [] { post_entry(catalog_lock); });
  be_ready();
  stay();
}

SCENARIO(behind_readers) {
  catalog_lock.lock_shared();
  blocked_on(catalog_lock, [] { post_entry(catalog_lock); }).detach();
  be_ready();
  stay();
}

SCENARIO(stdio) {
  keep_out([] { close_books(stream); }, print_entry);
  be_ready();
  stay();
}

/// It has been woken, and cannot get the mutex back.
SCENARIO(retake) {
  static std::atomic<int> sleeper;
  blocked_on(work_arrived, [] {
    sleeper = gettid();
    std::unique_lock lock(queue_lock);
    work_arrived.wait(lock, [] { return arrived != 0; });
  }).detach();
  queue_lock.lock();
  ++arrived;
  work_arrived.notify_one();
  while (!sleeps_on(sleeper, queue_lock)) pause_for(1ms);
  be_ready();
  stay();
}

SCENARIO(idle) {
  static sem_t tickets;
  static pthread_barrier_t start_line;
  sem_init(&tickets, 0, 0);
  pthread_barrier_init(&start_line, nullptr, 2);
  start_pool(4);
  blocked_on(tickets, [] { sem_wait(&tickets); }).detach();
  std::thread last = blocked_on(start_line, [] { pthread_barrier_wait(&start_line); });
  be_ready();
  last.join();
}

SCENARIO(resting) {
  start_pool(4);
  be_ready();
  stay_until_seen();
  _exit(0);
}

SCENARIO(deadlock) {
  start("forward", [] { move_entry(ledger_lock, catalog_lock, 3); });
  start("sideways", [] { move_entry(catalog_lock, stream, 3); });
  start("backward", [] { move_entry(stream, ledger_lock, 3); });
  await_sleepers(3);
  be_ready();
  stay();
}

SCENARIO(relock) {
  blocked_on(ledger_lock, [] { move_entry(ledger_lock, ledger_lock, 1); }).detach();
  be_ready();
  stay();
}

SCENARIO(owner_ended) {
  std::thread(forget_to_unlock).join();
  blocked_on(ledger_lock, [] { post_entry(ledger_lock); }).detach();
  be_ready();
  stay();
}

SCENARIO(main_ended) {
  forget_to_unlock();
  blocked_on(ledger_lock, [] { post_entry(ledger_lock); }).detach();
  start("teller", [] {
    while (access("/proc/self/exe", F_OK) == 0) pause_for(1ms);
    be_ready();
  });
  pthread_exit(nullptr);
}

/// Threads that come and go keep taking two locks, always in one order.
SCENARIO(no_deadlock) {
  for (int i = 0; i < 4; ++i) {
    start("mover", [] {
      for (;;)
        std::thread([] {
          for (int n = 0; n < 1000; ++n) move_entry(ledger_lock, journal_lock, 0);
        }).join();
    });
  }
  be_ready();
  stay();
}

/// Each waiter is a thread that lives for one wait.
SCENARIO(churn) {
  start("closer", [] {
    for (;; pause_for(2ms)) {
      const std::lock_guard guard(ledger_lock);
      ask_backend(4ms);
    }
  });
  be_ready();
  for (;; pause_for(1ms)) std::thread([] { post_entry(ledger_lock); }).join();
}

SCENARIO(crowd) {
  start_pool(0);
  ledger_lock.lock();
  for (long i = 0; i < number_argument(0); ++i) start("poster", [] { post_entry(ledger_lock); });
  await_sleepers(number_argument(0));
  be_ready();
  stay();
}

/// Goes on once `step` has been removed.
SCENARIO(then) {
  run_ledger();
  be_ready();
  while (access("step", F_OK) == 0) pause_for(1ms);
  if (arguments.at(0) == "exec") execlp("sleep", "sleep", "100", nullptr);
  _exit(7);
}

/// It ends as it is told.
SCENARIO(briefly) {
  run_ledger();
  be_ready();
  stay_until_seen();
  if (arguments.at(0) == "abort") std::abort();
  _exit(static_cast<int>(number_argument(0)));
}

/// These calls fail with EINTR after a stop or a ptrace, even with no signal handler.
SCENARIO(sensitive) {
  static std::atomic<int> interruptions;
  start("poller", [] {
    const int poller = epoll_create1(0);
    for (epoll_event event{};;) interruptions += epoll_wait(poller, &event, 1, 20) < 0 ? 1 : 0;
  });
  start("listener", [] {
    sigset_t none;
    sigemptyset(&none);
    for (const timespec brief{0, 20'000'000};;)
      interruptions += sigtimedwait(&none, nullptr, &brief) < 0 && errno == EINTR ? 1 : 0;
  });
  run_ledger();
  be_ready();
  while (access("step", F_OK) == 0) pause_for(1ms);
  tell("interruptions", interruptions);
  _exit(0);
}

/// Two libraries take turns at one address, which moves on now and then. The second's lock costs
/// three times as much.
SCENARIO(plugins) {
  be_ready();
  while (access("step", F_OK) == 0) pause_for(1ms);
  for (int round = 0; round < 20; ++round) {
    for (const int which : {0, 1}) {
      void* const plugin = dlopen(arguments.at(which).c_str(), RTLD_NOW);
      void* const holds = dlsym(plugin, "plugin_holds");
      reinterpret_cast<void (*)(int)>(holds)(which == 0 ? 15 : 45);
      dlclose(plugin);
      if (which == 0 || round % 7 != 6) continue;
      const auto page = reinterpret_cast<std::uintptr_t>(holds) / getpagesize() * getpagesize();
      std::ignore =
          mmap(reinterpret_cast<void*>(page), 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
  }
}

SCENARIO(undumpable) {
  prctl(PR_SET_DUMPABLE, 0);
  be_ready();
  stay();
}

SCENARIO(handles_term) {
  std::signal(SIGTERM, [](int) { _exit(9); });
  run_ledger();
  be_ready();
  stay();
}

SCENARIO(becomes) {
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& word : arguments) words.push_back(word.data());
  words.push_back(nullptr);
  pause_for(100ms);
  execv(words[0], words.data());
}
