// Ordinary locking beside other software.

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <mutex>

#include "tests/programs/scenario.hpp"

std::mutex cache_lock;

namespace {

std::atomic<int> mock_readings;

std::int64_t true_ns() {
  timespec time{};
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void wait_once() {
  cache_lock.lock();
  std::thread visitor = blocked_on(cache_lock, [] {
    const std::int64_t began = true_ns();
    const std::lock_guard guard(cache_lock);
    tell("waited", true_ns() - began);
  });
  const timespec length{0, 100'000'000};
  syscall(SYS_nanosleep, &length, nullptr);
  cache_lock.unlock();
  visitor.join();
}

/// The arguments are the plugin's path, and how to open it.
void call_plugin(const char* function) {
  static void* const plugin = arguments.at(1) == "dlmopen"
                                  ? dlmopen(LM_ID_NEWLM, arguments[0].c_str(), RTLD_NOW)
                                  : dlopen(arguments[0].c_str(), RTLD_NOW | RTLD_DEEPBIND);
  reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(plugin, function))(cache_lock.native_handle());
}

FRAME void bystander() {
  const std::lock_guard guard(cache_lock);
  no_tail_call();
}

/// Runs `work` in a thread as soon as the lock is taken.
std::thread when_held(void (*work)()) {
  return std::thread([work] {
    while (__atomic_load_n(&cache_lock.native_handle()->__data.__lock, __ATOMIC_RELAXED) == 0)
      pause_for(1ms);
    work();
  });
}

}  // namespace

#ifdef WITH_MOCK_CLOCK
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" int clock_gettime(clockid_t /*clock*/, timespec* time) noexcept {
  *time = {++mock_readings, 0};
  return 0;
}
#endif

SCENARIO(plain) {
  wait_once();
  tell("mock_readings", mock_readings);
}

/// With an argument, the reporter is there already.
SCENARIO(without_counter) {
  if (!arguments.empty()) std::thread([] {}).join();
  const bool is_bare = !arguments.empty() && arguments.back() == "bare";
  if (is_bare ? syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV) != 0
              : prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0)
    _exit(77);
  wait_once();
  int mode = 0;
  prctl(PR_GET_TSC, &mode);
  tell("counter_is_off", mode == PR_TSC_SIGSEGV ? 1 : 0);
}

SCENARIO(plugin_holds) {
  bystander();
  std::thread visitor = when_held([] { const std::lock_guard guard(cache_lock); });
  call_plugin("plugin_keeper");
  visitor.join();
}

SCENARIO(plugin_waits) {
  call_plugin("plugin_visitor");
  std::thread visitor = when_held([] { call_plugin("plugin_visitor"); });
  cache_lock.lock();
  stay_until_seen();
  cache_lock.unlock();
  visitor.join();
}

SCENARIO(plugin_unlocks) {
  std::thread([] {}).join();
  cache_lock.lock();
  call_plugin("plugin_unlocker");
  pause_for(50ms);
}

SCENARIO(plugin_has_the_threads) {
  bystander();
  call_plugin("plugin_with_threads");
}

/// With an argument, it is shared with other processes.
SCENARIO(robust) {
  static pthread_mutex_t robust_lock;
  init_mutex(robust_lock, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST,
             arguments.empty() ? PTHREAD_PROCESS_PRIVATE : PTHREAD_PROCESS_SHARED);
  in_threads(2, [] {
    for (int i = 0; i < 1000; ++i) {
      pthread_mutex_lock(&robust_lock);
      pause_for(1us);
      pthread_mutex_unlock(&robust_lock);
      pause_for(20us);
    }
  });
}

/// With an argument, the old mapping stays.
SCENARIO(mapped_anew) {
  struct Locks {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
  };
  const int file = memfd_create("locks", 0);
  ftruncate(file, sizeof(Locks));
  const auto map = [&] {
    return static_cast<Locks*>(
        mmap(nullptr, sizeof(Locks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  };
  Locks* const before = map();
  init_mutex(before->mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED,
             PTHREAD_PROCESS_SHARED);
  pthread_rwlockattr_t shared;
  pthread_rwlockattr_init(&shared);
  pthread_rwlockattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_rwlock_init(&before->rwlock, &shared);
  pthread_mutex_lock(&before->mutex);
  pthread_rwlock_rdlock(&before->rwlock);
  Locks* const after = map();
  if (arguments.empty()) munmap(before, sizeof(Locks));
  pthread_mutex_unlock(&after->mutex);
  pthread_rwlock_unlock(&after->rwlock);
}

/// Each child returns from the handler, into whatever that has interrupted.
SCENARIO(forks_in_a_handler) {
  static volatile std::sig_atomic_t is_child = 0;
  static volatile std::sig_atomic_t forks = 0;
  static volatile std::sig_atomic_t failures = 0;
  static pthread_mutex_t adaptive = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  std::thread([] {}).join();
  std::signal(SIGALRM, [](int) {
    auto* const bare_fork = reinterpret_cast<pid_t (*)()>(dlsym(RTLD_DEFAULT, "_Fork"));
    const pid_t child = forks % 3 == 0 && bare_fork != nullptr ? bare_fork()
                        : forks % 3 == 1
                            ? static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
                            : fork();
    is_child = child == 0 ? 1 : 0;
    int status = 0;
    if (child != 0 && (waitpid(child, &status, 0) != child || status != 0)) failures = failures + 1;
    forks = forks + 1;
  });
  while (forks < 150) {
    const int before = forks;
    const itimerval soon{{}, {0, 200}};
    setitimer(ITIMER_REAL, &soon, nullptr);
    for (int more = 100; more > 0; more -= forks != before ? 1 : 0) {
      pthread_mutex_t brief;
      pthread_mutex_init(&brief, nullptr);
      lock_times(brief, 3);
      pthread_mutex_destroy(&brief);
      lock_times(adaptive, 1);
      pthread_rwlock_rdlock(&rwlock);
      pthread_rwlock_unlock(&rwlock);
    }
    if (is_child != 0) syscall(SYS_exit_group, 0);
  }
  tell("failures", failures);
}

/// It uses OpenMP's locks if there are any, and its own otherwise.
SCENARIO(looks_for_openmp) {
  using Function = int(void*);
  const auto find = [](const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  };
  Function* const set = find("omp_set_nest_lock");
  Function* const unset = find("omp_unset_nest_lock");
  std::array<std::uint64_t, 2> lock{1, 1};
  if (set != nullptr) find("omp_init_nest_lock")(&lock);
  int count = 0;
  in_threads(4, [&] {
    for (int i = 0; i < 200; ++i) {
      set != nullptr ? void(set(&lock) + set(&lock)) : cache_lock.lock();
      if (set != nullptr) unset(&lock);
      const int before = count;
      pause_for(1us);
      count = before + 1;
      set != nullptr ? void(unset(&lock)) : cache_lock.unlock();
    }
  });
  tell("count", count);
}

SCENARIO(glibc_has_a_thread) {
  bystander();
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval) {};
  timer_t timer{};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
}
