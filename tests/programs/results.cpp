// Scenarios that print what every call returned, to be compared with a native run.

#include <dirent.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <functional>
#include <mutex>
#include <random>
#include <stdexcept>

#include "tests/programs/scenario.hpp"

namespace {

using Call = std::function<int()>;

constexpr timespec kPast{};
constexpr timespec kMalformed{0, -1};
constexpr clockid_t kBadClock = CLOCK_PROCESS_CPUTIME_ID;

int show(const Call& call) {
  errno = EDOM;
  const int result = call();
  const int error = errno;
  std::printf("%d/%d ", result, error);
  return result;
}

/// None of the calls can block. One in eight is made by another thread, which then ends.
void play(const std::vector<Call>& calls, int length) {
  static std::mt19937 random(number_argument(0));
  for (int i = 0; i < length; ++i) {
    const Call& call = calls[random() % calls.size()];
    if (random() % 8 == 0) {
      in_threads(1, [&] { show(call); });
    } else {
      show(call);
    }
  }
  std::puts("");
}

/// Each call that acquires also releases, around more calls made with the lock held.
Call holding(const Call& acquire, const Call& release, const std::vector<Call>& meanwhile) {
  return [=] {
    const int result = acquire();
    if (result != 0 && result != EOWNERDEAD) return result;
    play(meanwhile, 2);
    show(release);
    return result;
  };
}

void play_with_mutex(int type, int protocol, int robustness, int sharing) {
  pthread_mutex_t mutex;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  init_mutex(mutex, type, protocol, robustness, sharing);
  const bool checks = type == PTHREAD_MUTEX_ERRORCHECK || type == PTHREAD_MUTEX_RECURSIVE;
  const Call unlock = [&] { return pthread_mutex_unlock(&mutex); };
  const Call lock = [&] { return pthread_mutex_lock(&mutex); };
  std::vector<Call> acquire{
      [&] { return pthread_mutex_trylock(&mutex); },
      [&] { return pthread_mutex_timedlock(&mutex, &kPast); },
      [&] { return pthread_mutex_timedlock(&mutex, &kMalformed); },
      [&] { return pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &kPast); },
      [&] { return pthread_mutex_clocklock(&mutex, kBadClock, &kPast); }};
  std::vector<Call> inner{[&] { return pthread_cond_timedwait(&condition, &mutex, &kMalformed); },
                          [&] { return pthread_mutex_consistent(&mutex); }};
  for (const Call& call : acquire) inner.push_back(holding(call, unlock, {[] { return 0; }}));
  acquire.push_back(lock);
  std::vector<Call> outer;
  outer.reserve(acquire.size() + 3);
  for (const Call& call : acquire) outer.push_back(holding(call, unlock, inner));
  outer.push_back(holding(
      lock,
      [&] {
        show([&] { return pthread_cond_timedwait(&condition, &mutex, &kPast); });
        if (checks && show(lock) == 0) show(unlock);
        return unlock();
      },
      inner));
  if (checks) {
    outer.push_back(unlock);
    outer.emplace_back([&] { return pthread_cond_timedwait(&condition, &mutex, &kPast); });
  }
  play(outer, 40);

  if (robustness == PTHREAD_MUTEX_ROBUST && protocol == PTHREAD_PRIO_NONE) {
    for (const bool repair : {true, false}) {
      in_threads(1, [&] { show(lock); });
      show(lock);
      if (repair) pthread_mutex_consistent(&mutex);
      show(unlock);
    }
    show(lock);
    show(lock);
  }
  show([&] { return pthread_mutex_destroy(&mutex); });
  show(lock);
}

void play_with_rwlock(int kind, int sharing) {
  pthread_rwlockattr_t attributes;
  pthread_rwlockattr_init(&attributes);
  pthread_rwlockattr_setkind_np(&attributes, kind);
  pthread_rwlockattr_setpshared(&attributes, sharing);
  pthread_rwlock_t rwlock;
  pthread_rwlock_init(&rwlock, &attributes);
  const Call unlock = [&] { return pthread_rwlock_unlock(&rwlock); };
  std::vector<Call> acquire{[&] { return pthread_rwlock_tryrdlock(&rwlock); },
                            [&] { return pthread_rwlock_trywrlock(&rwlock); }};
  for (const timespec* time : {&kPast, &kMalformed}) {
    acquire.emplace_back([&, time] { return pthread_rwlock_timedrdlock(&rwlock, time); });
    acquire.emplace_back([&, time] { return pthread_rwlock_timedwrlock(&rwlock, time); });
  }
  for (const clockid_t clock : {CLOCK_MONOTONIC, kBadClock}) {
    acquire.emplace_back([&, clock] { return pthread_rwlock_clockrdlock(&rwlock, clock, &kPast); });
    acquire.emplace_back([&, clock] { return pthread_rwlock_clockwrlock(&rwlock, clock, &kPast); });
  }
  std::vector<Call> inner;
  std::vector<Call> outer;
  inner.reserve(acquire.size());
  outer.reserve(acquire.size() + 2);
  for (const Call& call : acquire) inner.push_back(holding(call, unlock, {[] { return 0; }}));
  acquire.emplace_back([&] { return pthread_rwlock_rdlock(&rwlock); });
  acquire.emplace_back([&] { return pthread_rwlock_wrlock(&rwlock); });
  for (const Call& call : acquire) outer.push_back(holding(call, unlock, inner));
  play(outer, 200);
}

}  // namespace

SCENARIO(random_mutex_calls) {
  for (const int type : {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK,
                         PTHREAD_MUTEX_ADAPTIVE_NP}) {
    for (const int protocol : {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT, PTHREAD_PRIO_PROTECT}) {
      for (const int robustness : {PTHREAD_MUTEX_STALLED, PTHREAD_MUTEX_ROBUST}) {
        if (protocol == PTHREAD_PRIO_PROTECT && robustness == PTHREAD_MUTEX_ROBUST) continue;
        for (const int sharing : {PTHREAD_PROCESS_PRIVATE, PTHREAD_PROCESS_SHARED}) {
          play_with_mutex(type, protocol, robustness, sharing);
        }
      }
    }
  }
}

SCENARIO(random_rwlock_calls) {
  for (const int kind : {0, 1, 2}) {
    for (const int sharing : {PTHREAD_PROCESS_PRIVATE, PTHREAD_PROCESS_SHARED})
      play_with_rwlock(kind, sharing);
  }
}

SCENARIO(random_other_calls) {
  pthread_spinlock_t spinlock;
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  const Call spin_try = [&] { return pthread_spin_trylock(&spinlock); };
  const Call spin_unlock = [&] { return pthread_spin_unlock(&spinlock); };
  mtx_t mutex;
  mtx_init(&mutex, mtx_timed);
  cnd_t condition;
  cnd_init(&condition);
  const Call c11_unlock = [&] { return mtx_unlock(&mutex); };
  const std::vector<Call> c11_inner{[&] { return mtx_trylock(&mutex); },
                                    [&] { return mtx_timedlock(&mutex, &kPast); },
                                    [&] { return mtx_timedlock(&mutex, &kMalformed); },
                                    [&] { return cnd_timedwait(&condition, &mutex, &kMalformed); }};
  sem_t semaphore;
  sem_init(&semaphore, 0, 0);
  pthread_barrier_t barrier;
  show([&] { return pthread_barrier_init(&barrier, nullptr, 0); });
  pthread_barrier_init(&barrier, nullptr, 1);
  play({holding([&] { return pthread_spin_lock(&spinlock); }, spin_unlock, {spin_try}),
        holding(spin_try, spin_unlock, {spin_try}),
        holding([&] { return mtx_lock(&mutex); }, c11_unlock, c11_inner),
        [&] { return cnd_signal(&condition) + cnd_broadcast(&condition); },
        [&] { return sem_post(&semaphore); },
        [&] { return sem_post(&semaphore) + sem_wait(&semaphore); },
        [&] { return sem_trywait(&semaphore); }, [&] { return sem_timedwait(&semaphore, &kPast); },
        [&] { return sem_timedwait(&semaphore, &kMalformed); },
        [&] { return sem_clockwait(&semaphore, kBadClock, &kPast); },
        [&] { return pthread_barrier_wait(&barrier); }},
       1000);
}

static void list(const char* directory, bool names) {
  DIR* const entries = opendir(directory);
  while (const dirent* entry = readdir(entries)) std::printf("%s ", names ? entry->d_name : "-");
  closedir(entries);
  std::puts("");
}

SCENARIO(surroundings) {
  static volatile std::sig_atomic_t child_signals = 0;
  std::signal(SIGCHLD, [](int) { child_signals = 1; });
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  contend(mutex);
  pause_for(50ms);
  list("/proc/self/fd", true);
  list("/proc/self/task", false);
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("Sig") && !line.starts_with("SigQ")) std::puts(line.c_str());
  }
  show([] { return waitpid(-1, nullptr, WNOHANG | __WALL); });
  tell("child_signals", child_signals);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (std::strncmp(*variable, "LD_PRELOAD=", 11) != 0) std::puts(*variable);
  }
}

SCENARIO(bytes_of_a_used_mutex) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  contend(mutex);
  for (const char byte : mutex.__size) std::printf("%d ", byte);
}

SCENARIO(cancellation) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  struct Unlocker {
    ~Unlocker() { tell("unwound", pthread_mutex_unlock(&mutex)); }
  };
  std::thread sleeper = blocked_on(condition, [] {
    pthread_mutex_lock(&mutex);
    const Unlocker unlocker;
    for (;;) pthread_cond_wait(&condition, &mutex);
  });
  pthread_cancel(sleeper.native_handle());
  sleeper.join();

  pthread_mutex_lock(&mutex);
  std::thread doomed = blocked_on(mutex, [] {
    pthread_cancel(pthread_self());
    pthread_mutex_lock(&mutex);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    const Unlocker unlocker;
    tell("lock_was_no_cancellation_point", 1);
    pthread_exit(nullptr);
  });
  pthread_mutex_unlock(&mutex);
  doomed.join();
}

SCENARIO(system_calls) {
  in_threads(1, [] {});
  const auto tell_result = [](const char* name, long result) {
    tell(name, result < 0 ? -errno : result);
  };
  errno = EDOM;
  int word = 1;
  const timespec brief{0, 1'000'000};
  tell_result("wake", syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1));
  tell("errno", errno);
  tell_result("changed", syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, nullptr));
  tell_result("timeout", syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, &brief));
  tell_result("unmapped", syscall(SYS_futex, 8, FUTEX_WAIT_PRIVATE, 1, nullptr));
  tell_result("no_bits",
              syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 1, nullptr, nullptr, 0));
  tell_result("unknown", syscall(100'000));
  // Only the sixth argument is wrong.
  tell_result("offset", syscall(SYS_mmap, 0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 1));
  // With CLONE_VFORK, the parent goes on only once the child has ended.
  for (const long flags : {SIGCHLD, SIGCHLD | CLONE_VFORK}) {
    const long child = syscall(SYS_clone, flags, 0, 0, 0, 0);
    if (child == 0) syscall(SYS_exit, syscall(SYS_futex, &word, FUTEX_WAKE, 1) + 7);
    int status = 0;
    waitpid(static_cast<pid_t>(child), &status, 0);
    tell("child", status);
  }
}

SCENARIO(failing_initializers) {
  static std::once_flag flag;
  static pthread_once_t control = PTHREAD_ONCE_INIT;
  static std::atomic<int> runs;
  std::thread second;
  try {
    std::call_once(flag, [&] {
      second = blocked_on(flag, [] { std::call_once(flag, [] { ++runs; }); });
      throw std::runtime_error("the first try fails");
    });
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
  }
  second.join();
  std::call_once(flag, [] { ++runs; });
  tell("runs", runs);

  std::thread cancelled([] {
    pthread_once(&control, [] {
      runs = 0;
      for (;;) pause();
    });
  });
  while (runs != 0) pause_for(1ms);
  second = blocked_on(control, [] { pthread_once(&control, [] { ++runs; }); });
  pthread_cancel(cancelled.native_handle());
  cancelled.join();
  second.join();
  pthread_once(&control, [] { ++runs; });
  tell("runs", runs);
}
