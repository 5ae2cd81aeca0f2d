#include <fmt/format.h>

#include <algorithm>

#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

Nanoseconds across_processes(const Sleep& row) {
  Nanoseconds unranked{};
  for (const Waiter& waiter : row.waiters) unranked += waiter.unranked();
  return std::max(std::min(unranked, row.wait_for_processes()), total_wait(row.kept_waiting));
}

}  // namespace

std::vector<SleepPart> Wording::sleep_parts() const {
  std::vector<SleepPart> parts;
  std::set<const Sleep*> told;
  for (const Queue& queue : profile_.queues) {
    const Sleep& row = profile_[queue.rows[0]];
    told.insert(&row);
    const std::string title =
        fmt::format("Not explained: {}{}: {}, for {}", title_of(row),
                    queue.rows.size() > 1 ? fmt::format(" and {} more", queue.rows.size() - 1) : "",
                    kind_text(row), duration_text(queue.wait));
    SleepPart& part = parts.emplace_back(SleepPart{title, &row, &queue, queue.wait});
    part.lists.emplace_back(queue.doubt == Queue::Doubt::kernel ? "Blocked in" : "Slept in",
                            queue.sleepers);
    if (!queue.wakers.empty() && !queue.wakers[0].frames.empty())
      part.lists.emplace_back("Woken in", queue.wakers);
  }
  for (const Sleep& row : profile_.sleeps) {
    if (told.contains(&row) || !could_matter(across_processes(row), profile_)) continue;
    SleepPart& part = parts.emplace_back(
        SleepPart{fmt::format("Shared with other processes: {}: {}", title_of(row), kind_text(row)),
                  &row, nullptr, across_processes(row)});
    if (row.wait_for_processes() > Nanoseconds{}) {
      part.lists.emplace_back(
          fmt::format("Slept on for {}, and woken in", duration_text(row.wait())),
          holding_places(profile_, row.wakers));
    }
    if (!row.kept_waiting.empty()) {
      part.lists.emplace_back(fmt::format("Kept other processes waiting for {}, until",
                                          duration_text(estimated(total_wait(row.kept_waiting)))),
                              holding_places(profile_, row.kept_waiting));
    }
  }
  std::stable_sort(parts.begin() + std::ssize(profile_.queues), parts.end(),
                   [](const SleepPart& a, const SleepPart& b) { return a.wait > b.wait; });
  return parts;
}

}  // namespace mutrace
