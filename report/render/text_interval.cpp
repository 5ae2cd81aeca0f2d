#include <algorithm>

#include "report/analysis/deadlocks.hpp"
#include "report/analysis/function_names.hpp"
#include "report/render/cells.hpp"
#include "report/render/cutting.hpp"
#include "report/render/text_report.hpp"

namespace mutrace {

TextReport::Interval TextReport::render_interval(std::size_t width) && {
  page_.line("mutrace: " + wording_.headline());
  if (profile_.runtime > Nanoseconds{}) {
    page_.line(fmt::format(
        "In the last {}: waited {}, with a waiter {} of the time, {} waiting now",
        duration_text(profile_.runtime),
        duration_text(profile_.wait(), profile_.is_wait_estimated()),
        percent(share_of(profile_.wall, profile_.runtime)), profile_.open_waits.size()));
  }
  if (profile_.is_paused)
    page_.line(
        fmt::format("Not recording: paused, or outside its window. To start now: mutrace resume {}",
                    profile_.pid));
  for (const std::string& note : loss_notes(profile_.losses)) page_.line(note);
  for (const std::string& note : wording_.doubts()) page_.line(note);
  if (!wording_.queues().empty())
    page_.line("Not ranked: " + wording_.title_of(wording_.queues()[0]));
  for (const Deadlock& deadlock : profile_.deadlocks) {
    std::string line = "Deadlock:";
    for (const DeadlockStep& step : deadlock) {
      line += fmt::format(" thread {} waits for {};", step.wait.tid,
                          wording_.title_of(profile_[step.wait.lock]));
    }
    line.back() = '.';
    page_.line(line);
  }

  for (const Pending& hold : profile_.open_holds) {
    if (is_abandoned_for_good(hold))
      page_.line(fmt::format("The owner of {} has ended.", wording_.title_of(profile_[hold.lock])));
  }

  const TableRows selection = select_locks(profile_, settings_, Defaults::ours);
  if (!selection.shown.empty()) {
    const Lock& first = profile_[selection.shown[0]];
    const std::vector<InsidePart> parts = parts_inside(profile_, wording_.wrappers(), first);
    if (!parts.empty()) {
      page_.line(fmt::format("Holder of {}: {} {}", wording_.title_of(first),
                             percent(share_of(parts[0].wait, first.wait()), true),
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
  for (const LockId id : selection.shown) {
    const Lock& lock = profile_[id];
    const std::vector<Place> holders = holding_places(profile_, wording_.wrappers(), lock);
    const Cells cells(lock);
    add_row(wording_.title_of(lock),
            {cells.waited, percent(share_of(lock.wait(), total)), cells.held, cells.locked,
             cells.contended, cells.longest},
            has_holder && !holders.empty() && !holders[0].frames.empty()
                ? label_of(profile_[holders[0].frames[0]])
                : "");
  }
  return {std::move(page_).finish(), std::move(table).finish(), selection.shown};
}

}  // namespace mutrace
