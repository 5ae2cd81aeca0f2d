#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace mutrace {

/// Does jobs one after another on a thread of its own, so that one that blocks holds up only those
/// behind it. Where the system allows no thread, post() does the job itself.
class Lane {
 public:
  using Clock = std::chrono::steady_clock;

  void post(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    try {
      if (!thread_.joinable())
        thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
    } catch (const std::system_error&) {
      lock.unlock();
      return job();
    }
    jobs_.push_back(std::move(job));
    changed_.notify_all();
  }

  /// Waits until then for that to become true.
  [[nodiscard]] bool is_idle(Clock::time_point until = {}) const {
    std::unique_lock lock(mutex_);
    const auto has_no_job = [&] { return jobs_.empty(); };
    return until > Clock::now() ? changed_.wait_until(lock, until, has_no_job) : has_no_job();
  }

 private:
  void work(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_);
         changed_.wait(lock, stop, [&] { return !jobs_.empty(); });) {
      std::function<void()> job = std::move(jobs_.front());
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
      jobs_.pop_front();
      changed_.notify_all();
    }
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  /// The first stays here until it is done.
  std::deque<std::function<void()>> jobs_;
  /// It finishes the jobs before it ends.
  std::jthread thread_;
};

}  // namespace mutrace
