#include "report/capture/crowding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/capture/arena_view.hpp"
#include "report/capture/cgroups.hpp"
#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

bool has_waiter(ArenaView arena) {
  bool found = false;
  arena.for_each(arena.header().threads.load(), [&](auto, const layout::Thread& thread) {
    found = found || std::ranges::any_of(thread.waits, &layout::Wait::is_open_contention);
  });
  return found;
}

}  // namespace

void CrowdingSampler::sample(std::size_t processes) {
  constexpr std::chrono::milliseconds kPeriod{20};
  constexpr std::int64_t kRest = 200;
  const std::int64_t before = read_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  if (has_waiter(ArenaView(arena_))) count_runnable();
  const std::chrono::nanoseconds cost(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before);
  due_ = std::chrono::steady_clock::now() +
         std::max<std::chrono::nanoseconds>(kPeriod, cost * kRest) * processes;
}

void CrowdingSampler::count_runnable() {
  std::uint32_t runnable = 0;
  for (const pid_t thread : numbers_in(fmt::format("/proc/{}/task", pid_))) {
    const std::string status = read_process_file(pid_, fmt::format("task/{}/stat", thread));
    const std::size_t name_end = status.rfind(')');
    if (name_end == std::string::npos || status.compare(name_end, 3, ") R") != 0) continue;
    ++runnable;
    if (cpu_set_t own; sched_getaffinity(thread, sizeof own, &own) == 0)
      CPU_OR(&allowed_, &allowed_, &own);
  }
  constexpr std::uint64_t kQuotaEvery = 64;
  if (samples_++ % kQuotaEvery == 0) quota_ = cpu_quota(read_process_file(pid_, "cgroup"));
  ++seen_[runnable];

  // Not the largest: a pool that starts has all of its threads runnable for a moment.
  std::uint64_t above = 0;
  const auto usual = std::find_if(seen_.rbegin(), seen_.rend(), [&](const auto& count) {
    return (above += count.second) * 10 >= samples_;
  });
  const double cpus = CPU_COUNT(&allowed_);
  layout::Crowding& crowding = reinterpret_cast<layout::Header*>(arena_.data())->crowding;
  crowding.runnable.store(usual->first);
  crowding.millicpus.store(
      static_cast<std::uint32_t>(1000 * std::min(cpus, quota_.value_or(cpus))));
}

}  // namespace mutrace
