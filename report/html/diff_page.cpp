// The data of a comparison's page.

#include "html_sources.hpp"

#include "report/html/html_page.hpp"
#include "report/text/text_report.hpp"
#include "report/wording/diff_wording.hpp"

namespace mutrace {
namespace {

/// Each run's stacks, with their part of its side's mean cost.
Json costs_by_stack(const Comparison& comparison, const Change& change, View view,
                    PageFrames& frames) {
  JsonList stacks;
  for (std::size_t i = 0; i < comparison.runs.size(); ++i) {
    const Trial& run = comparison.runs[i];
    const Lock* const lock = comparison.lock_in(i, change);
    if (lock == nullptr) continue;
    const bool is_after = i >= comparison.runs_before;
    const auto runs =
        static_cast<double>(is_after ? comparison.runs_after() : comparison.runs_before);
    for (const Place& place : whole_stacks(run.profile, *lock, view)) {
      stacks.add(JsonList{frames.numbers_of(run.profile, place.frames),
                          scaled(place.wait, change.scales[i] / runs), is_after});
    }
  }
  return stacks;
}

}  // namespace

std::string render_diff_html(const Comparison& comparison, const RenderOptions& options) {
  const DiffWording wording(comparison, options.settings.number(settings::Id::max));

  PageFrames frames;
  JsonList locks;
  std::map<const Change*, std::ptrdiff_t> numbers;
  for (const Change& change : comparison.changes) {
    if (change.cost.larger_mean() <= comparison.total.cost.larger_mean() / 10'000) continue;
    numbers.emplace(&change, numbers.size());
    locks.add(JsonObject{{"name", printable(wording.title_of(change))},
                         {"isUnclear", change.verdict == Change::Verdict::unclear},
                         {"holders", costs_by_stack(comparison, change, View::holders, frames)},
                         {"waiters", costs_by_stack(comparison, change, View::waiters, frames)}});
  }
  const auto json_of = [&](const DiffWording::Table& table) {
    const auto number_of = [&](const Change* lock) {
      return numbers.contains(lock) ? numbers.at(lock) : -1;
    };
    return JsonObject{{"titles", list_of(table.columns, &Page::Column::title)},
                      {"rows", list_of(table.rows, printable_lines)},
                      {"locks", list_of(table.locks, number_of)},
                      {"footnote", table.footnote}};
  };
  std::set<std::string> starts;
  for (const Trial& run : comparison.runs) add_starts(run.profile, starts);
  const JsonObject data{{"sides", printable_lines(wording.sides())},
                        {"warnings", printable_lines(wording.warnings())},
                        {"verdict", wording.verdict()},
                        {"remarks", printable_lines(wording.remarks())},
                        {"tables", list_of(wording.tables(), json_of)},
                        {"locks", locks},
                        {"frames", frames.all()},
                        {"starts", list_of(starts)}};
  return html_page("comparison of " + comparison.runs.back().profile.program,
                   render_diff_text(comparison, {options.settings}), data, html::kDiffScript);
}

}  // namespace mutrace
