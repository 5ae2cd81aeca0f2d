#include "report/capture/crowding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "preload/common/text.hpp"
#include "report/capture/arena_view.hpp"
#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

bool has_waiter(ArenaView arena) {
  bool found = false;
  arena.for_each(arena.header().threads.load(), [&](auto, const layout::Thread& thread) {
    found = found || std::ranges::any_of(thread.waits, [](const layout::Wait& wait) {
              return wait.phase.load() == layout::Wait::Phase::waiting &&
                     wait.role.load() == layout::Wait::Role::contention;
            });
  });
  return found;
}

/// No limit is written as "max" in version 2, and as -1 in version 1.
std::optional<double> quota_in(const std::filesystem::path& cgroup, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(cgroup / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(std::string_view membership, const std::filesystem::path& root) {
  std::optional<double> least;
  while (!membership.empty()) {
    std::string_view line = take_until(membership, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (!controllers.empty() && !position_in(controllers, "cpu", ',')) continue;
    // A container may have its own cgroup mounted as the root, and the rest of the path missing.
    std::filesystem::path cgroup = root / controllers;
    for (const std::filesystem::path& step : std::filesystem::path(line)) {
      if (step != "/") cgroup /= step;
      if (const auto quota = quota_in(cgroup, controllers.empty()))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

void CrowdingSampler::sample() {
  constexpr std::chrono::milliseconds kPeriod{20};
  constexpr std::int64_t kRest = 200;
  const std::int64_t before = read_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  if (has_waiter(ArenaView(arena_))) count_runnable();
  const std::chrono::nanoseconds cost(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before);
  due_ =
      std::chrono::steady_clock::now() + std::max<std::chrono::nanoseconds>(kPeriod, cost * kRest);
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
