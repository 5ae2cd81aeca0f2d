#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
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

  Lane() = default;
  /// A copy has the same thread, and counts its own jobs.
  Lane(const Lane& other) : queue_(other.queue_) {}
  Lane& operator=(const Lane&) = delete;
  ~Lane() {
    std::unique_lock lock(queue_->mutex);
    queue_->changed.wait(lock, [&] { return jobs_ == 0; });
  }

  void post(std::function<void()> job) {
    Queue& queue = *queue_;
    std::unique_lock lock(queue.mutex);
    try {
      if (!queue.thread.joinable())
        queue.thread = std::jthread([&queue](const std::stop_token& stop) { queue.work(stop); });
    } catch (const std::system_error&) {
      lock.unlock();
      return job();
    }
    ++jobs_;
    queue.jobs.emplace_back(this, std::move(job));
    queue.changed.notify_all();
  }

  /// Waits until then for that to become true.
  [[nodiscard]] bool is_idle(Clock::time_point until = {}) const {
    std::unique_lock lock(queue_->mutex);
    const auto has_no_job = [&] { return jobs_ == 0; };
    return until > Clock::now() ? queue_->changed.wait_until(lock, until, has_no_job)
                                : has_no_job();
  }

 private:
  struct Queue {
    void work(const std::stop_token& stop) {
      for (std::unique_lock lock(mutex); changed.wait(lock, stop, [&] { return !jobs.empty(); });) {
        auto [lane, job] = std::move(jobs.front());
        jobs.pop_front();
        lock.unlock();
        std::exchange(job, {})();
        lock.lock();
        --lane->jobs_;
        changed.notify_all();
      }
    }

    std::mutex mutex;
    std::condition_variable_any changed;
    std::deque<std::pair<Lane*, std::function<void()>>> jobs;
    std::jthread thread;
  };

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::size_t jobs_ = 0;
};

}  // namespace mutrace
