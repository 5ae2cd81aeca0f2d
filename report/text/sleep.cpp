#include <algorithm>

#include "report/text/text_report.hpp"

namespace mutrace {

void TextReport::add_queues() {
  constexpr std::size_t kMostQueues = 5;
  const std::vector<Queue>& queues = profile_.queues;
  const std::uint64_t most =
      settings_.given(settings::Id::max) ? settings_.number(settings::Id::max) : kMostQueues;
  const std::size_t shown = most == 0 ? queues.size() : std::min<std::size_t>(most, queues.size());
  Nanoseconds rest = total_wait(queues);
  for (std::size_t i = 0; i < shown; ++i) {
    const Queue& queue = queues[i];
    page_.paragraph("Not explained: " + wording_.title_of(queue), 0, 3, Style::heading);
    page_.paragraph("=> " + wording_.advice_on(queue, said_), 3, 3, Style::alert);
    add_places(queue.doubt == Queue::Doubt::kernel ? "Blocked in" : "Slept in", nullptr,
               queue.sleepers, Detail::callers);
    if (!queue.wakers.empty() && !queue.wakers[0].frames.empty())
      add_places("Woken in", nullptr, queue.wakers, Detail::callers);
    add_holding_threads("Woken by", profile_[queue.rows[0]], 4);
    page_.gap();
    rest -= queue.wait;
  }
  if (shown == queues.size()) return;
  page_.line(fmt::format("Not explained: {} more, slept on for {} in all (MUTRACE_MAX=0 shows all)",
                         exact_count(queues.size() - shown), duration_text(rest)),
             Style::faint);
  page_.gap();
}

/// The other side of sleep that may well be idle, as no other report can show that.
void TextReport::add_shared_sleep() {
  constexpr std::size_t kMostRows = 3;
  const auto across = [](const Sleep* row) {
    Nanoseconds unranked{};
    for (const Waiter& waiter : row->waiters) unranked += waiter.unranked();
    return std::max(std::min(unranked, row->wait_for_processes()), total_wait(row->kept_waiting));
  };
  std::vector<const Sleep*> rows;
  for (const Sleep& row : profile_.sleeps) {
    const auto is_its = [&](const Queue& queue) { return &profile_[queue.rows[0]] == &row; };
    if (could_matter(across(&row), profile_) && std::ranges::none_of(profile_.queues, is_its))
      rows.push_back(&row);
  }
  std::ranges::stable_sort(rows, std::greater{}, across);
  rows.resize(std::min(rows.size(), kMostRows));
  for (const Sleep* const row : rows) {
    page_.paragraph(fmt::format("Shared with other processes: {}: {}", wording_.title_of(*row),
                                kind_text(*row)),
                    0, 3, Style::heading);
    if (row->wait_for_processes() > Nanoseconds{}) {
      add_places(fmt::format("Slept on for {}, and woken in", duration_text(row->wait())), nullptr,
                 holding_places(profile_, row->wakers), Detail::callers);
      add_holding_threads("Woken by", *row, 4);
    }
    add_places(fmt::format("Kept other processes waiting for {}, until",
                           duration_text(estimated(total_wait(row->kept_waiting)))),
               nullptr, holding_places(profile_, row->kept_waiting), Detail::callers);
    page_.gap();
  }
}

std::string TextReport::title_of_sleeper(const SleepRow& sleep) const {
  const auto id = static_cast<SleepId>(&sleep - profile_.sleeps.data());
  const auto has_row = [&](const Queue& queue) { return std::ranges::count(queue.rows, id) > 0; };
  const bool is_ranked = std::ranges::any_of(
      sleep.waiters, [](const Waiter& waiter) { return waiter.ranked > Nanoseconds{}; });
  return wording_.title_of(sleep) +
         (is_ranked || std::ranges::any_of(profile_.queues, has_row) ? " *" : "");
}

void TextReport::add_sleep() {
  const TableRows conditions = table_.conditions(profile_.sleeps);
  const TableRows others = table_.other_sleep(profile_.sleeps);
  std::vector<Page::Row> condition_rows;
  for (const SleepRow* const row : conditions.shown) {
    Page::Row& cells = condition_rows.emplace_back(Page::Row{
        title_of_sleeper(*row), duration_text(row->wait()), duration_text(row->wait_max())});
    for (const std::uint64_t count :
         {row->acquired().value, row->timeouts, row->signals, row->unheard, row->broadcasts})
      cells.push_back(short_count(row->count_of(count)));
  }
  std::vector<Page::Row> other_rows;
  for (const SleepRow* const row : others.shown) {
    other_rows.push_back(
        {title_of_sleeper(*row), std::string(names_of(row->kind).in_reports),
         duration_text(row->wait()), duration_text(row->wait_max()), short_count(row->acquired()),
         short_count(row->wait_count()), short_count(row->count_of(row->timeouts)),
         row->kind == Kind::semaphore ? short_count(row->count_of(row->signals)) : "-"});
  }
  if (condition_rows.empty() && other_rows.empty()) return;

  const auto is_marked = [](const Page::Row& row) { return row[0].ends_with(" *"); };
  page_.paragraph(
      std::ranges::any_of(condition_rows, is_marked) || std::ranges::any_of(other_rows, is_marked)
          ? "Rows marked * have sleep that is shown above. The rest is taken for idle time."
          : "This sleep is taken for idle time, not contention, and is in no figure above.",
      0, 0, Style::faint);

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
    add_rows_left_out(conditions.beyond);
    page_.gap();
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
    add_rows_left_out(others.beyond);
    page_.gap();
  }
}

}  // namespace mutrace
