// Each kind of call that the library exports, made by one thread.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "bench/small/workload.hpp"
#include "preload/include/mutrace.h"

extern "C" void GOMP_critical_start();
extern "C" void GOMP_critical_end();

namespace {

constexpr timespec kNever{INT32_MAX, 0};

[[gnu::always_inline]] inline void lock_and_unlock(pthread_mutex_t* mutex) {
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
}

void one_mutex(State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  repeat(state, [] { lock_and_unlock(&mutex); });
}

template <int (*kSet)(pthread_mutexattr_t*, int), int kValue>
void mutex_with(State& state) {
  static pthread_mutex_t mutex;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  kSet(&attributes, kValue);
  pthread_mutex_init(&mutex, &attributes);
  repeat(state, [] { lock_and_unlock(&mutex); });
}

void recursive_mutex(State& state) {
  static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  repeat(state, [] {
    pthread_mutex_lock(&mutex);
    lock_and_unlock(&mutex);
    pthread_mutex_unlock(&mutex);
  });
}

void timed_mutex(State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  repeat(state, [] {
    pthread_mutex_timedlock(&mutex, &kNever);
    pthread_mutex_unlock(&mutex);
  });
}

void c11_mutex(State& state) {
  static mtx_t mutex;
  mtx_init(&mutex, mtx_plain);
  repeat(state, [] {
    mtx_lock(&mutex);
    mtx_unlock(&mutex);
  });
}

std::vector<pthread_mutex_t> new_mutexes(std::size_t count) {
  std::vector<pthread_mutex_t> mutexes(count);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
  return mutexes;
}

/// Calls `use` with each of the numbers below `count` in turn, in a random order.
template <typename Use>
[[gnu::always_inline]] inline void in_random_order(State& state, std::size_t count, Use use) {
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  std::size_t next = 0;
  repeat(state, [&] {
    const std::uint32_t number = order[next];
    next = next + 1 == count ? 0 : next + 1;
    use(number);
  });
}

void many_mutexes(State& state) {
  std::vector mutexes = new_mutexes(197'412);
  in_random_order(state, mutexes.size(), [&](std::uint32_t i) { lock_and_unlock(&mutexes[i]); });
}

/// As in a hash table with a lock for each bucket, and two for its lists.
void nested_mutexes(State& state) {
  std::vector mutexes = new_mutexes(1026);
  in_random_order(state, 1024, [&](std::uint32_t i) {
    pthread_mutex_lock(&mutexes[i]);
    pthread_mutex_lock(&mutexes[1024]);
    lock_and_unlock(&mutexes[1025]);
    pthread_mutex_unlock(&mutexes[1024]);
    pthread_mutex_unlock(&mutexes[i]);
  });
}

template <int (*kTake)(pthread_rwlock_t*)>
void rwlock(State& state) {
  static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  repeat(state, [] {
    kTake(&lock);
    pthread_rwlock_unlock(&lock);
  });
}

template <std::size_t kCount>
void spinlocks(State& state) {
  const auto locks = std::make_unique<std::array<pthread_spinlock_t, kCount>>();
  for (pthread_spinlock_t& lock : *locks) pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  const auto use = [&](std::uint32_t i) {
    pthread_spin_lock(&(*locks)[i]);
    pthread_spin_unlock(&(*locks)[i]);
  };
  kCount == 1 ? repeat(state, [&] { use(0); }) : in_random_order(state, kCount, use);
}

void failed_try(State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  repeat(state, [] { benchmark::DoNotOptimize(pthread_mutex_trylock(&mutex)); });
  pthread_mutex_unlock(&mutex);
}

/// All the bookkeeping of a wait, without a second thread to make it differ from run to run.
void timed_out_wait(State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const timespec past{-1, 0};
  repeat(state, [&] { pthread_mutex_timedlock(&mutex, &past); });
  pthread_mutex_unlock(&mutex);
}

/// The same for a sleep.
void timed_out_sleep(State& state) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&mutex);
  const timespec past{-1, 0};
  repeat(state, [&] { pthread_cond_timedwait(&condition, &mutex, &past); });
  pthread_mutex_unlock(&mutex);
}

template <int (*kWake)(pthread_cond_t*)>
void unheard(State& state) {
  static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  repeat(state, [] { kWake(&condition); });
}

template <unsigned kValue, int (*kFirst)(sem_t*), int (*kSecond)(sem_t*)>
void semaphore(State& state) {
  static sem_t tickets;
  sem_init(&tickets, 0, kValue);
  repeat(state, [] {
    kFirst(&tickets);
    kSecond(&tickets);
  });
}

void lone_barrier(State& state) {
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 1);
  repeat(state, [] { pthread_barrier_wait(&barrier); });
}

template <int kOperation>
void futex(State& state) {
  static std::uint32_t word = 0;
  repeat(state, [] { syscall(SYS_futex, &word, kOperation, 1, nullptr); });
}

void annotated(State& state) {
  static std::atomic_flag lock;
  repeat(state, [] {
    lock.test_and_set(std::memory_order_acquire);
    mutrace_acquired(&lock, MUTRACE_EXCLUSIVE);
    mutrace_releasing(&lock);
    lock.clear(std::memory_order_release);
  });
}

void critical_section(State& state) {
  repeat(state, [] {
    GOMP_critical_start();
    GOMP_critical_end();
  });
}

void stream(State& state) {
  repeat(state, [] {
    flockfile(stdin);
    funlockfile(stdin);
  });
}

/// On the heap, with `live` between its init and its destruction.
template <typename Object, typename Live>
[[gnu::always_inline]] inline void make_each_time(State& state, Live live) {
  repeat(state, [&] {
    auto* const object = static_cast<Object*>(std::malloc(sizeof(Object)));
    live(object);
    std::free(object);
  });
}

void churn(State& state) {
  make_each_time<pthread_mutex_t>(state, [](pthread_mutex_t* mutex) {
    pthread_mutex_init(mutex, nullptr);
    lock_and_unlock(mutex);
    pthread_mutex_destroy(mutex);
  });
}

void new_std_mutex(State& state) {
  make_each_time<std::mutex>(
      state, [](std::mutex* place) { const std::lock_guard guard(*std::construct_at(place)); });
}

void new_rwlock(State& state) {
  make_each_time<pthread_rwlock_t>(state, [](pthread_rwlock_t* lock) {
    pthread_rwlock_init(lock, nullptr);
    pthread_rwlock_destroy(lock);
  });
}

void new_condition(State& state) {
  make_each_time<pthread_cond_t>(state, [](pthread_cond_t* condition) {
    pthread_cond_init(condition, nullptr);
    pthread_cond_destroy(condition);
  });
}

void new_once(State& state) {
  repeat(state, [] {
    pthread_once_t control = PTHREAD_ONCE_INIT;
    pthread_once(&control, [] {});
  });
}

void finished_once(State& state) {
  static pthread_once_t control = PTHREAD_ONCE_INIT;
  repeat(state, [] { pthread_once(&control, [] {}); });
}

void list_libraries(State& state) {
  repeat(state,
         [] { dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return 0; }, nullptr); });
}

void open_library(State& state) {
  repeat(state, [] { dlclose(dlopen("libc.so.6", RTLD_NOW)); });
}

/// Two of the cheapest calls that there are, so that a few nanoseconds show.
void system_call(State& state) {
  repeat(state, [] { syscall(SYS_getuid); });
}
void process_control(State& state) {
  repeat(state, [] { prctl(PR_GET_DUMPABLE); });
}

void yield(State& state) { repeat(state, sched_yield); }
void brief_sleep(State& state) {
  repeat(state, [] { usleep(1); });
}
void file_lock(State& state) {
  const int file = fileno(std::tmpfile());
  repeat(state, [=] {
    flock(file, LOCK_EX);
    flock(file, LOCK_UN);
  });
}
void file_control(State& state) {
  repeat(state, [] { fcntl(STDOUT_FILENO, F_GETFL); });
}

void new_thread(State& state) {
  repeat(state, [] { std::thread([] {}).join(); });
}

void new_process(State& state) {
  repeat(state, [] {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
  });
}

}  // namespace

void add_uncontended() {
  constexpr std::int64_t kMany = 10'000'000;
  add("one_mutex", one_mutex, 2 * kMany);
  add("many_mutexes", many_mutexes, kMany);
  add("nested_mutexes", nested_mutexes, kMany / 2);
  add("timed_mutex", timed_mutex, kMany);
  add("c11_mutex", c11_mutex, kMany);
  add("recursive_mutex", recursive_mutex, kMany);
  add("adaptive_mutex", mutex_with<pthread_mutexattr_settype, PTHREAD_MUTEX_ADAPTIVE_NP>, kMany);
  add("shared_mutex", mutex_with<pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED>, kMany);
  add("robust_mutex", mutex_with<pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST>, kMany);
  add("inheriting_mutex", mutex_with<pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT>, kMany);
  add("rwlock_read", rwlock<pthread_rwlock_rdlock>, 2 * kMany);
  add("rwlock_write", rwlock<pthread_rwlock_wrlock>, kMany);
  add("spinlock", spinlocks<1>, 2 * kMany);
  add("many_spinlocks", spinlocks<10'000>, kMany);
  add("failed_try", failed_try, 2 * kMany);
  add("timed_out_wait", timed_out_wait, kMany / 10);
  add("timed_out_sleep", timed_out_sleep, kMany / 10);
  add("unheard_signal", unheard<pthread_cond_signal>, 4 * kMany);
  add("unheard_broadcast", unheard<pthread_cond_broadcast>, 4 * kMany);
  add("semaphore", semaphore<0, sem_post, sem_wait>, kMany);
  add("semaphore_lock", semaphore<1, sem_wait, sem_post>, kMany);
  add("semaphore_try", semaphore<1, sem_trywait, sem_post>, kMany);
  add("semaphore_empty", semaphore<0, sem_trywait, sem_trywait>, 2 * kMany);
  add("lone_barrier", lone_barrier, kMany / 20);
  add("futex_wake", futex<FUTEX_WAKE_PRIVATE>, kMany / 10);
  add("futex_no_sleep", futex<FUTEX_WAIT_PRIVATE>, kMany / 10);
  add("annotated", annotated, kMany);
  add("critical_section", critical_section, kMany);
  add("stream", stream, kMany);
  add("churn", churn, kMany / 2);
  add("new_std_mutex", new_std_mutex, kMany / 2);
  add("new_rwlock", new_rwlock, kMany / 2);
  add("new_condition", new_condition, kMany / 2);
  add("new_once", new_once, kMany / 20);
  add("finished_once", finished_once, 10 * kMany);
  add("list_libraries", list_libraries, kMany / 4);
  add("open_library", open_library, kMany / 40);
  add("system_call", system_call, kMany / 10);
  add("yield", yield, kMany / 20);
  add("brief_sleep", brief_sleep, kMany / 4000);
  add("file_lock", file_lock, kMany / 40);
  add("file_control", file_control, kMany / 10);
  add("process_control", process_control, kMany / 10);
  add("new_thread", new_thread, 3000);
  add("new_process", new_process, 300);
}
