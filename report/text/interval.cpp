#include <algorithm>

#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"
#include "report/text/text_report.hpp"
#include "report/wording/cutting.hpp"

namespace mutrace {

TextReport::Interval TextReport::render_interval(std::size_t width) && {
  page_.line("mutrace: " + wording_.headline());
  if (profile_.runtime > Nanoseconds{}) {
    page_.line(fmt::format(
        "In the last {}: waited {}, with a waiter {} of the time, {} waiting now",
        duration_text(profile_.runtime), duration_text(profile_.wait()),
        percent(share_of(profile_.wall, profile_.runtime)), profile_.open_waits.size()));
  }
  if (const auto& time = profile_.thread_time;
      time && profile_.narrowed_to.empty() && profile_.runtime > Nanoseconds{})
    page_.line("Threads: " + thread_time_text(*time));
  if (profile_.is_paused)
    page_.line(
        fmt::format("Not recording: paused, or outside its window. To start now: mutrace resume {}",
                    profile_.pid));
  for (const std::string& note : loss_notes(profile_.losses)) page_.line(note);
  for (const std::string& note : profile_.unwatched_processes) page_.line(note);
  for (const std::string& note : wording_.doubts()) page_.line(note);
  if (!profile_.queues.empty()) page_.line(wording_.sleep_parts()[0].title);
  for (const Deadlock& deadlock : profile_.deadlocks) {
    std::string line = "Deadlock:";
    for (const DeadlockStep& step : deadlock) {
      line += fmt::format(" thread {} waits for {};", step.wait.tid,
                          wording_.title_of(profile_[step.wait.lock]));
      for (const Join& join : step.joins)
        line += fmt::format(" thread {} joins thread {};", join.tid, join.joined);
    }
    line.back() = '.';
    page_.line(line);
  }

  if (const std::optional<Hang>& hang = profile_.hang) {
    for (const Pending& hold : hang->abandoned) {
      const std::string lock = wording_.title_of(profile_[hold.lock]);
      page_.line(hold.is_inherited ? lock + " was held at the fork."
                                   : "The owner of " + lock + " has ended.");
    }
    if (hang->is_standstill) page_.line("Hung: no thread is left to wake another.");
  }

  const TableRows selection = table_.locks(profile_.locks);
  if (!selection.shown.empty()) {
    const Lock& first = *selection.shown[0];
    const std::vector<InsidePart> parts = parts_inside(profile_, first);
    if (!parts.empty()) {
      page_.line(fmt::format("Holder of {}: {} {}", wording_.title_of(first),
                             percent(estimated(share_of(parts[0].wait, first.wait()))),
                             wording_.title_of(parts[0])));
    }
  }

  // A row is one line, so names give way to the figures, and the holder gets what is left.
  constexpr std::size_t kFigures = 48;
  const std::size_t name = std::clamp<std::size_t>(
      less(width, kFigures) * (width >= Page::kWidth ? 5 : 10) / 10, 12, 60);
  Page table(false);
  const auto add_row = [&](std::string_view title, const Page::Row& cells,
                           std::string_view holder) {
    table.line(fmt::format("{:<{}.{}} {:>7} {:>5} {:>7} {:>6} {:>6} {:>8}  {}",
                           cut_middle(printable(title), name), name, name, cells[0], cells[1],
                           cells[2], cells[3], cells[4], cells[5], holder));
  };
  const bool has_holder = width >= Page::kWidth;
  add_row("Lock", {"Waited", "Share", "Held", "Locked", "Cont.", "Max wait"},
          has_holder ? "Held by" : "");
  const Nanoseconds total = profile_.wait();
  for (const Lock* const row : selection.shown) {
    const Lock& lock = *row;
    const std::vector<Place> holders = holding_places(profile_, lock);
    add_row(wording_.title_of(lock),
            {duration_text(lock.wait()), percent(share_of(lock.wait(), total)),
             duration_text(lock.hold()), short_count(lock.acquired()),
             short_count(lock.contended()), duration_text(lock.wait_max())},
            has_holder && !holders.empty() ? line_of(profile_, holders[0].frames) : "");
  }
  return {std::move(page_).finish(), std::move(table).finish(), selection.shown};
}

}  // namespace mutrace
