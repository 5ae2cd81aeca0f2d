#include <algorithm>

#include "report/render/cells.hpp"
#include "report/render/text_report.hpp"

namespace mutrace {

void TextReport::add_queues() {
  constexpr std::size_t kMostQueues = 5;
  const std::vector<Queue>& queues = wording_.queues();
  const std::uint64_t most =
      settings_.given(settings::Id::max) ? settings_.number(settings::Id::max) : kMostQueues;
  const std::size_t shown = most == 0 ? queues.size() : std::min<std::size_t>(most, queues.size());
  Nanoseconds rest = total_wait(queues);
  for (std::size_t i = 0; i < shown; ++i) {
    const Queue& queue = queues[i];
    const Lock& first = profile_[queue.rows[0]];
    page_.paragraph("Not ranked: " + wording_.title_of(queue), 0, 3, Style::heading);
    page_.paragraph("=> " + wording_.advice_on(queue, said_), 3, 3, Style::alert);
    add_places("Slept in", first, queue.sleepers, Detail::callers);
    if (!queue.wakers.empty() && !queue.wakers[0].frames.empty())
      add_places("Woken in", first, queue.wakers, Detail::callers);
    page_.gap();
    rest -= queue.wait;
  }
  if (shown == queues.size()) return;
  page_.line(fmt::format("Not ranked: {} more, slept on for {} in all (MUTRACE_MAX=0 shows all)",
                         exact_count(queues.size() - shown), duration_text(rest)),
             Style::faint);
  page_.gap();
}

std::string TextReport::title_of_sleeper(LockId id) const {
  const auto has_row = [&](const Queue& queue) { return std::ranges::count(queue.rows, id) > 0; };
  const bool is_ranked = std::ranges::any_of(
      profile_[id].waiters, [](const Waiter& waiter) { return waiter.ranked > Nanoseconds{}; });
  return wording_.title_of(profile_[id]) +
         (is_ranked || std::ranges::any_of(wording_.queues(), has_row) ? " *" : "");
}

void TextReport::add_sleep() {
  TableRows conditions = select_conditions(profile_, settings_, Defaults::ours);
  TableRows others = select_other_sleep(profile_, settings_, Defaults::ours);
  const auto count_of = [](const Lock& row, std::uint64_t count) {
    return row.wait_estimated ? "-" : short_count(count);
  };
  std::vector<Page::Row> condition_rows;
  for (const LockId id : conditions.shown) {
    const Lock& condition = profile_[id];
    const Cells cells(condition);
    condition_rows.push_back({title_of_sleeper(id), cells.waited, cells.longest,
                              count_of(condition, condition.acquired()), cells.timeouts,
                              count_of(condition, condition.wakes.signals),
                              count_of(condition, condition.wakes.unheard),
                              count_of(condition, condition.wakes.broadcasts)});
  }
  std::vector<Page::Row> other_rows;
  for (const LockId id : others.shown) {
    const Lock& gate = profile_[id];
    const Cells cells(gate);
    other_rows.push_back({title_of_sleeper(id), std::string(names_of(gate.kind).in_reports),
                          cells.waited, cells.longest, count_of(gate, gate.acquired()), cells.waits,
                          cells.timeouts,
                          gate.kind == Kind::semaphore ? count_of(gate, gate.wakes.signals) : "-"});
  }
  if (condition_rows.empty() && other_rows.empty()) return;

  const auto is_marked = [](const Page::Row& row) { return row[0].ends_with(" *"); };
  page_.paragraph(
      std::ranges::any_of(condition_rows, is_marked) || std::ranges::any_of(other_rows, is_marked)
          ? "Rows marked * have sleep that is shown above. The rest is taken for idle time."
          : "This sleep is taken for idle time, not contention, and is in no figure above.",
      0, 0, Style::faint);
  const auto end_table = [&](TableRows& selection) {
    selection.filtered.clear();
    add_rows_left_out(selection);
    page_.gap();
  };
  if (!condition_rows.empty()) {
    page_.table({{"Condition variable", -39},
                 {"Slept", 7},
                 {"Longest", 7},
                 {"Waits", 6},
                 {"Timeouts", 8},
                 {"Signals", 7},
                 {"Unheard", 7},
                 {"Broadcasts", 10}},
                condition_rows);
    end_table(conditions);
  }
  if (!other_rows.empty()) {
    page_.table({{"Semaphore, barrier or futex", -39},
                 {"Kind", 9},
                 {"Slept", 7},
                 {"Longest", 7},
                 {"Waits", 6},
                 {"Blocked", 7},
                 {"Timeouts", 8},
                 {"Posts", 7}},
                other_rows);
    end_table(others);
  }
}

}  // namespace mutrace
