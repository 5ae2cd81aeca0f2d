#include <algorithm>

#include "report/text/text_report.hpp"

namespace mutrace {

void TextReport::add_sleep_part(const SleepPart& part) {
  page_.paragraph(part.title, 0, 3, Style::heading);
  if (part.queue != nullptr)
    page_.paragraph("=> " + wording_.advice_on(*part.queue, said_), 3, 3, Style::alert);
  for (const auto& [title, places] : part.lists)
    add_places(title, nullptr, places, Detail::callers);
  add_holding_threads("Woken by", *part.row, extent_.places);
  page_.gap();
}

void TextReport::add_sleep_parts() {
  const std::vector<SleepPart> parts = wording_.sleep_parts();
  const std::uint64_t most = settings_.number(settings::Id::max);
  const std::size_t shown = most == 0 ? parts.size() : std::min<std::size_t>(most, parts.size());
  for (const SleepPart& part : std::span(parts).first(shown)) add_sleep_part(part);
  if (shown == parts.size()) return;
  page_.line(fmt::format("Not explained: {} more, slept on for {} in all (MUTRACE_MAX=0 shows all)",
                         exact_count(parts.size() - shown),
                         duration_text(total_wait(std::span(parts).subspan(shown)))),
             Style::faint);
  page_.gap();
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
