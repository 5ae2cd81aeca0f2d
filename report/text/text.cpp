#include <algorithm>

#include "report/text/text_report.hpp"

namespace mutrace {

using settings::Id;

TextReport::TextReport(const Report& profile, const RenderOptions& options)
    : profile_(profile), settings_(options.settings), wording_(profile), page_(options.colour) {}

void TextReport::add_first_line() {
  page_.line("mutrace: report for " + wording_.headline(), Style::heading);
  page_.gap();
  for (const std::string& note : loss_notes(profile_.losses))
    page_.paragraph(note, 0, 0, Style::alert);
  for (const std::string& note : wording_.scope_notes()) page_.paragraph(note);
  page_.gap();
}

void TextReport::add_summary() {
  for (const std::string& line : wording_.summary()) page_.paragraph(line);
  page_.gap();
}

void TextReport::add_rows_left_out(std::size_t count, Time wait, std::string_view why) {
  page_.line(fmt::format("     and {}, {} ({})", counted(count, "more row"),
                         wait == Nanoseconds{} ? "never waited for"
                                               : "waited for " + duration_text(wait) + " in all",
                         why),
             Style::faint);
}

void TextReport::add_lock_table(const TableRows<LockRow>& selection) {
  const Nanoseconds total = profile_.wait();
  std::vector<Page::Row> rows;
  bool has_estimate = false;
  bool has_unknown = false;
  for (const Lock* const lock : selection.shown) {
    rows.push_back({std::to_string(rows.size() + 1),
                    wording_.title_of(*lock) + (lock->real_time_use ? " [RT]" : ""),
                    duration_text(lock->wait()), percent(share_of(lock->wait(), total)),
                    duration_text(lock->wall), short_count(lock->acquired()),
                    short_count(lock->changes()), short_count(lock->contended()),
                    duration_text(lock->wait_max()), duration_text(lock->hold())});
    if (profile_.call_cpu)
      rows.back().insert(rows.back().begin() + 3, duration_text(lock->call_cpu()));
    for (const std::string& cell : std::span(rows.back()).subspan(2)) {
      has_estimate |= cell.starts_with('~');
      has_unknown |= cell == "-";
    }
  }
  if (!rows.empty()) {
    std::vector<Page::Column> columns{{"#", 2},        {"Lock", profile_.call_cpu ? -24 : -33},
                                      {"Waited", 7},   {"Share", 5},
                                      {"Wall", 7},     {"Locked", 6},
                                      {"Changed", 7},  {"Cont.", 5},
                                      {"Max wait", 8}, {"Held", 8}};
    if (profile_.call_cpu) columns.insert(columns.begin() + 3, {"In calls", 8});
    page_.table(columns, rows);
  }
  add_rows_left_out(selection.beyond);
  add_rows_left_out(selection.filtered, "hidden by filters");
  if (!rows.empty() && !is_short_) {
    page_.gap();
    page_.paragraph(
        fmt::format(
            "Waited is time lost, summed over threads; Wall is the time with at least "
            "one waiter. Held is time spent inside the lock, and is no loss in itself.{}{}{}",
            profile_.call_cpu
                ? " In calls is CPU time, and ranks a lock where it exceeds the waiting."
                : "",
            has_estimate ? " ~ marks an estimate." : "",
            profile_.certainty() == Certainty::estimated
                ? " A dash stands for what samples cannot tell."
            : has_unknown ? " A dash stands for what cannot be known of that kind of lock."
                          : ""),
        0, 0, Style::faint);
  }
  page_.gap();
}

void TextReport::add_threads() {
  const std::uint64_t most = settings_.number(Id::max);
  std::vector<Page::Row> rows;
  Time rest({}, profile_.wait().certainty);
  std::uint64_t others = 0;
  for (const Thread& thread : profile_.threads) {
    if (most != 0 && rows.size() >= most) {
      rest.length() += thread.wait;
      others += thread.instances;
      continue;
    }
    const Time wait = thread.waited();
    rows.push_back({thread.tid != 0 ? std::to_string(thread.tid) : "",
                    thread.tid != 0 ? thread.name : counted(thread.instances, "other ended thread"),
                    duration_text(wait),
                    percent(Share{std::min(1.0, share_of(wait, thread.life)), wait.certainty}),
                    duration_text(Time(thread.life, profile_.certainty())),
                    short_count(thread.wait_count())});
  }
  if (rows.empty()) return;
  page_.table(
      {{"Thread", 7}, {"Name", -28}, {"Waited", 7}, {"Of its life", 12}, {"Life", 8}, {"Waits", 7}},
      rows);
  if (others > 0) {
    page_.line(fmt::format("     and {}, which waited {} in all", counted(others, "more thread"),
                           duration_text(rest)),
               Style::faint);
  }
  page_.gap();
}

void TextReport::add_troubles() {
  add_possible_orders();
  add_unfinished();
  add_misuse_and_risks();
}

void TextReport::add_symbol_notes(const std::vector<const LockRow*>& rows,
                                  std::span<const Queue> queues) {
  if (profile_.timeline) page_.paragraph(timeline_note(*profile_.timeline), 0, 0, Style::faint);
  for (const std::string& note : wording_.symbol_notes(rows, queues, is_short_))
    note.starts_with(' ') ? page_.line(note) : page_.paragraph(note);
}

void TextReport::add_whole_report() {
  const TableRows selection = table_.locks(profile_.locks);
  add_lock_table(selection);
  for (std::size_t i = 0; i < selection.shown.size(); ++i) add_lock(*selection.shown[i], i + 1);
  for (const LockRow* const lock : selection.beyond) {
    // Time spent spinning is no wait, and ranks nowhere.
    if (lock->failed_tries >= kManyFailedTries) add_lock(*lock, 0);
  }
  add_sleep_parts();
  add_troubles();
  add_threads();
  add_sleep();
  add_symbol_notes(selection.shown, profile_.queues);
}

std::string TextReport::render() && {
  is_short_ = table_.is_as_we_have_it();
  add_first_line();
  add_summary();
  add_hang();
  add_orders();
  is_short_ ? add_short_report() : add_whole_report();
  return std::move(page_).finish();
}

std::string TextReport::render_lock(const LockRow& lock, std::size_t width) && {
  page_ = Page(false, std::min(width, Page::kWidth));
  add_lock(lock, 0, true);
  return std::move(page_).finish();
}

std::string TextReport::render_trouble() && {
  add_hang();
  add_orders();
  add_troubles();
  return std::move(page_).finish();
}

std::string render_text(const Report& profile, const RenderOptions& options) {
  return TextReport(profile, options).render();
}

}  // namespace mutrace
