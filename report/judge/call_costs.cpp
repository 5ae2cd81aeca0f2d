// Locks that cost without a wait.

#include <algorithm>

#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

constexpr double kTellingPart = 0.1;

Nanoseconds mean_call(const Lock& lock) {
  std::uint64_t calls = 0;
  for (const Caller& caller : lock.callers) calls += caller.count;
  return mean_of(lock.call_cpu(), calls);
}

/// Whether threads take its cache line from each other. They must if they outnumber its instances.
bool is_passed_between_cpus(const Lock& lock) {
  // Several times what a lock and an unlock take in the CPU's own cache.
  constexpr std::chrono::nanoseconds kSlow{80};
  return lock.calling_threads > 1 &&
         (lock.calling_threads > lock.instances || mean_call(lock) > kSlow);
}

}  // namespace

void judge_calls(Report& report) {
  Nanoseconds all{};
  Nanoseconds shared{};
  for (const Lock& lock : report.locks) {
    all += lock.call_cpu();
    if (is_passed_between_cpus(lock)) shared += lock.call_cpu();
  }
  if (calls_could_matter(all, report)) report.call_cpu = estimated(all);
  for (Lock& lock : report.locks) lock.is_ranked_by_calls = report.call_cpu.has_value();
  if (!calls_could_matter(shared, report)) return;
  const Nanoseconds on_cpu = report.clocks.value_or(Clocks{}).on_cpu;
  for (const LockRow& lock : report.locks) {
    if (!is_passed_between_cpus(lock) || lock.call_cpu() <= lock.wait() ||
        share_of(lock.call_cpu(), shared) < kTellingPart)
      continue;
    report.findings.push_back(
        {"costly_calls",
         {{"cpu_ns", lock.call_cpu()},
          {"share", estimated(share_of(lock.call_cpu(), on_cpu))},
          {"mean_call_ns", estimated(mean_call(lock))},
          {"called_in", line_of(report, calling_places(report, lock).at(0).frames)}},
         {report.id_of(lock)},
         {lock.name}});
  }
}

}  // namespace mutrace
