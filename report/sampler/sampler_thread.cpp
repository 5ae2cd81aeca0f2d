#include "report/sampler/sampler_thread.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "preload/common/ticks.hpp"
#include "report/probes/filtered_calls.hpp"

namespace mutrace {
namespace {

/// A look must fall on any moment alike. With slack on its timer, the kernel would wake this thread
/// together with a sleeper of the program's; and with the usual time slice, only when one of the
/// program's threads blocks. Linux grants a shorter slice from 6.12 on.
void wake_on_time() {
  prctl(PR_SET_TIMERSLACK, 1);
  if (sched_getscheduler(0) != SCHED_OTHER || !survives_call(SYS_sched_setattr)) return;
  const struct {
    std::uint32_t size = 48;
    std::uint32_t policy = SCHED_OTHER;
    std::uint64_t flags = 0;
    std::int32_t nice = getpriority(PRIO_PROCESS, 0);
    std::uint32_t priority = 0;
    std::array<std::uint64_t, 3> slice_deadline_period_ns{100'000};
  } attributes{};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

SamplerThread::Job::Job(SamplerThread& thread, Step step)
    : thread_(thread), step_(std::move(step)) {
  const std::lock_guard lock(thread.mutex_);
  if (!thread.thread_.joinable())
    thread.thread_ = std::jthread([&thread](const std::stop_token& stop) { thread.work(stop); });
  thread.jobs_.push_back(this);
  thread.has_changed_ = true;
  thread.changed_.notify_one();
}

SamplerThread::Job::~Job() {
  {
    const std::lock_guard lock(thread_.mutex_);
    thread_.jobs_.remove(this);
  }
  const auto ended = thread_.hold();
}

void SamplerThread::Job::set_dozing(bool dozes) {
  const std::lock_guard lock(thread_.mutex_);
  if (!std::exchange(is_dozing_, dozes) || dozes) return;
  thread_.has_changed_ = true;
  thread_.changed_.notify_one();
}

void SamplerThread::work(const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "sampler");
  wake_on_time();
  Length paid_up_to(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID));
  while (!stop.stop_requested()) {
    std::unique_lock turn(turn_);
    std::unique_lock lock(mutex_);
    const auto due_of = [](const Job* job) {
      return job->is_dozing_ ? Clock::time_point::max() : job->due_;
    };
    const auto next = std::ranges::min_element(jobs_, {}, due_of);
    const auto due = next != jobs_.end() ? due_of(*next) : Clock::time_point::max();
    if (due > Clock::now()) {
      turn.unlock();
      changed_.wait_until(lock, stop, due, [this] { return std::exchange(has_changed_, false); });
      continue;
    }
    Job& job = **next;
    const std::size_t awake = jobs_.size() - std::ranges::count(jobs_, true, &Job::is_dozing_);
    lock.unlock();
    const Length rest = job.step_(awake, paid_up_to);
    job.due_ = Clock::now() + rest;
  }
}

}  // namespace mutrace
