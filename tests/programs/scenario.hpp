#pragma once

// Each test program is a set of scenarios, chosen by its first argument.

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/old_glibc.hpp"

using namespace std::chrono_literals;  // NOLINT(google-global-names-in-headers)

inline std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define SCENARIO(name)                                                  \
  [[gnu::noinline]] static void name();                                 \
  static const bool name##_known = (scenarios()[#name] = (name), true); \
  static void name()

/// Keeps a function's frame, and its name, out of the optimizer's reach.
#define FRAME [[gnu::noinline]]
inline void no_tail_call() { asm volatile("" ::: "memory"); }

/// The arguments after the scenario's name.
inline std::vector<std::string> arguments;
inline long number_argument(std::size_t index) { return std::stol(arguments.at(index)); }

inline std::int64_t clock_ns() {
  return std::chrono::steady_clock::now().time_since_epoch().count();
}

/// For the test to read.
inline void tell(const char* name, std::int64_t value) {
  std::printf("%s %ld\n", name, value);
  std::fflush(stdout);
}

inline void busy_for(std::chrono::nanoseconds length) {
  for (const std::int64_t end = clock_ns() + length.count(); clock_ns() < end;) {
  }
}

inline void pause_for(std::chrono::nanoseconds length) { std::this_thread::sleep_for(length); }

/// A test keeps a scenario in each of its states until it has seen that, by a file for each.
inline bool is_kept_in(int state = 0) {
  const std::array<char, 7> name{'s', 't', 'a', 't', 'e', static_cast<char>('0' + state)};
  return access(name.data(), F_OK) == 0;
}
inline void stay_until_seen() {
  while (is_kept_in()) pause_for(2ms);
}

/// The test sees the file `step`, and removes it.
inline void step() {
  close(open("step", O_CREAT | O_WRONLY, 0666));
  while (access("step", F_OK) == 0) pause_for(1ms);
}

inline timespec deadline_in(std::chrono::nanoseconds delay, clockid_t clock = CLOCK_REALTIME) {
  timespec time{};
  clock_gettime(clock, &time);
  const std::int64_t total = time.tv_nsec + delay.count();
  return {time.tv_sec + total / 1'000'000'000, total % 1'000'000'000};
}

template <typename Work>
void in_threads(int count, Work work) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work);
  for (std::thread& thread : threads) thread.join();
}

/// The one that the kernel has thread `tid` asleep on, or zero.
inline std::uintptr_t futex_of(int tid) {
  // A stream would set up the locale under a once, for which other threads might then wait.
  std::array<char, 64> text{};
  const int file = open(("/proc/self/task/" + std::to_string(tid) + "/syscall").c_str(), O_RDONLY);
  const bool is_read = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  char* rest = nullptr;
  return is_read && std::strtol(text.data(), &rest, 10) == SYS_futex
             ? std::strtoul(rest, nullptr, 16)
             : 0;
}

template <typename T>
bool sleeps_on(int tid, const T& object) {
  return futex_of(tid) - reinterpret_cast<std::uintptr_t>(&object) < sizeof object;
}

/// Starts a thread, and returns once it is blocked on `object` or has finished.
template <typename T, typename Work>
std::thread blocked_on(const T& object, Work work) {
  const auto tid = std::make_shared<std::atomic<int>>(0);
  std::thread thread([=] {
    *tid = gettid();
    work();
    *tid = -1;
  });
  while (*tid >= 0 && (*tid == 0 || !sleeps_on(*tid, object))) pause_for(100us);
  return thread;
}

[[noreturn]] inline void die_stuck() {
  pause_for(100ms);
  kill(getpid(), SIGKILL);
  std::abort();
}

/// One contended acquisition of a mutex, so that there is something to report.
inline void contend(pthread_mutex_t& mutex) {
  pthread_mutex_lock(&mutex);
  std::thread waiter = blocked_on(mutex, [&] {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  });
  pthread_mutex_unlock(&mutex);
  waiter.join();
}

inline void lock_times(pthread_mutex_t& mutex, long count) {
  for (long i = 0; i < count; ++i) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  }
}

inline void init_mutex(pthread_mutex_t& mutex, int type, int protocol = PTHREAD_PRIO_NONE,
                       int robustness = PTHREAD_MUTEX_STALLED,
                       int sharing = PTHREAD_PROCESS_PRIVATE) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setprotocol(&attributes, protocol);
  pthread_mutexattr_setrobust(&attributes, robustness);
  pthread_mutexattr_setpshared(&attributes, sharing);
  pthread_mutex_init(&mutex, &attributes);
}
