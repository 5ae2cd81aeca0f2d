// The data of a comparison's page.

#include "html_sources.hpp"
#include "report/render/diff.hpp"
#include "report/render/diff_wording.hpp"
#include "report/render/html_page.hpp"

namespace mutrace {
namespace {

nlohmann::json json_of(const DiffWording::Table& table) {
  std::vector<std::string> titles;
  titles.reserve(table.columns.size());
  for (const Page::Column& column : table.columns) titles.emplace_back(column.title);
  nlohmann::json rows = nlohmann::json::array();
  for (const Page::Row& row : table.rows) rows.push_back(printable_lines(row));
  return {{"titles", titles}, {"rows", std::move(rows)}, {"footnote", table.footnote}};
}

/// Each run's stacks, with their part of its side's mean cost.
nlohmann::json costs_by_stack(const Comparison& comparison, const Change& change, View view,
                              PageFrames& frames) {
  nlohmann::json stacks = nlohmann::json::array();
  for (std::size_t i = 0; i < comparison.runs.size(); ++i) {
    const Run& run = comparison.runs[i];
    const Lock* const lock = comparison.lock_in(i, change);
    if (lock == nullptr) continue;
    const bool is_after = i >= comparison.runs_before;
    const auto runs =
        static_cast<double>(is_after ? comparison.runs_after() : comparison.runs_before);
    for (const Place& place : whole_stacks(run.profile, run.wrappers, *lock, view)) {
      stacks.push_back({frames.numbers_of(run.profile, place.frames),
                        scaled(place.wait, change.scales[i] / runs).count(), is_after});
    }
  }
  return stacks;
}

}  // namespace

std::string render_diff_html(const Comparison& comparison, const RenderOptions& options) {
  const DiffWording wording(comparison, options.settings.number(settings::Id::max));
  nlohmann::json tables = nlohmann::json::array();
  for (const DiffWording::Table& table : wording.tables()) tables.push_back(json_of(table));
  PageFrames frames;
  nlohmann::json locks = nlohmann::json::array();
  for (const Change& change : comparison.changes) {
    if (change.cost.larger_mean() <= comparison.total.cost.larger_mean() / 10'000) continue;
    locks.push_back({{"name", printable(wording.title_of(change))},
                     {"isUnclear", change.verdict == Change::Verdict::unclear},
                     {"holders", costs_by_stack(comparison, change, View::holders, frames)},
                     {"waiters", costs_by_stack(comparison, change, View::waiters, frames)}});
  }
  const nlohmann::json data{{"sides", printable_lines(wording.sides())},
                            {"warnings", printable_lines(wording.warnings())},
                            {"verdict", wording.verdict()},
                            {"remarks", printable_lines(wording.remarks())},
                            {"tables", std::move(tables)},
                            {"locks", std::move(locks)},
                            {"frames", std::move(frames).take()}};
  return html_page("comparison of " + comparison.runs.back().profile.program,
                   render_diff_text(comparison, {options.settings}), data, html::kDiffScript);
}

}  // namespace mutrace
