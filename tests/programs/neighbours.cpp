// One wait of 300 ms, in a process whose clocks are not the usual ones.

#include <sys/prctl.h>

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
  std::thread visitor([] {
    const std::int64_t began = true_ns();
    const std::lock_guard guard(cache_lock);
    tell("waited", true_ns() - began);
  });
  const timespec length{0, 300'000'000};
  syscall(SYS_nanosleep, &length, nullptr);
  cache_lock.unlock();
  visitor.join();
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
  if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0) _exit(77);
  wait_once();
  int mode = 0;
  prctl(PR_GET_TSC, &mode);
  tell("counter_is_off", mode == PR_TSC_SIGSEGV ? 1 : 0);
}
