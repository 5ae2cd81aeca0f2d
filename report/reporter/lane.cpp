#include "report/reporter/lane.hpp"

#include <system_error>
#include <utility>

namespace mutrace {

Lane::~Lane() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Lane::post(std::function<void()> job) {
  std::unique_lock lock(mutex_);
  try {
    if (!thread_.joinable()) thread_ = std::thread(&Lane::work, this);
  } catch (const std::system_error&) {
    lock.unlock();
    return job();
  }
  jobs_.push_back(std::move(job));
  changed_.notify_all();
}

bool Lane::is_idle(Clock::time_point until) const {
  std::unique_lock lock(mutex_);
  const auto has_no_job = [&] { return jobs_.empty(); };
  return until > Clock::now() ? changed_.wait_until(lock, until, has_no_job) : has_no_job();
}

void Lane::work() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return is_closed_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    std::function<void()> job = std::move(jobs_.front());
    lock.unlock();
    std::exchange(job, {})();
    lock.lock();
    jobs_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace mutrace
