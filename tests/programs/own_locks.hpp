#pragma once

// Locks that programs make for themselves.

#include <linux/futex.h>

#include <condition_variable>
#include <mutex>

#include "tests/programs/scenario.hpp"

/// As Rust's is made.
class FutexMutex {
 public:
  FRAME void lock() {
    if (int free = 0; word_.compare_exchange_strong(free, 1)) return;
    while (word_.exchange(2) != 0) syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
  FRAME void unlock() {
    if (word_.exchange(0) == 2) syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
    no_tail_call();
  }

 private:
  std::atomic<int> word_;
};

class FlagLock {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    turnstile_.wait(guard, [this] { return !is_taken_; });
    is_taken_ = true;
  }
  void unlock() {
    const std::lock_guard guard(mutex_);
    is_taken_ = false;
    turnstile_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turnstile_;
  bool is_taken_ = false;
};

template <typename T, auto kTake, auto kRelease>
struct Adapter {
  void lock() { kTake(object); }
  void unlock() { kRelease(object); }
  T* object;
};
