#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace mutrace {

/// Does jobs one after another on a thread of its own, so that one that blocks holds up only those
/// behind it. Where the system allows no thread, post() does the job itself.
class Lane {
 public:
  using Clock = std::chrono::steady_clock;

  Lane() = default;
  /// Finishes the jobs first.
  ~Lane();
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  void post(std::function<void()> job);

  /// Waits until then for that to become true.
  [[nodiscard]] bool is_idle(Clock::time_point until = {}) const;

 private:
  void work();

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  /// The first stays here until it is done.
  std::deque<std::function<void()>> jobs_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace mutrace
