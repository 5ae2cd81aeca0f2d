#include <array>

#include "report/compare/changed_code.hpp"
#include "report/exports/exports.hpp"
#include "report/saved/json.hpp"
#include "report/wording/diff_wording.hpp"

namespace mutrace {
namespace {

Json mean_in(const Sides& figure, bool after) {
  return figure.side(after).empty() ? Json() : Json(figure.mean(after));
}

JsonObject with_figures(JsonObject json, const Change& change, bool after) {
  const Spread cost(change.cost.side(after));
  return json.add({{"wait_ns", whole(change.wait.mean(after))},
                   {"load", mean_in(change.load, after)},
                   {"work", mean_in(change.work, after)},
                   {"cost_ns", whole(cost.mean)},
                   {"least_cost_ns", whole(cost.least)},
                   {"most_cost_ns", whole(cost.most)}});
}

Json json_of_side(const Comparison& comparison, bool after) {
  const Run& first = comparison.runs[after ? comparison.runs_before : 0].profile;
  // These two keys are of the known locks.
  Change whole_run = comparison.total;
  whole_run.wait = comparison.figure(
      [&](std::size_t run) { return as_number(comparison.runs[run].profile.wait()); });
  whole_run.load = comparison.figure([&](std::size_t run) {
    return load_of(comparison.runs[run].profile.wait(), comparison.runs[run].profile);
  });
  return with_figures({{"program", first.program},
                       {"pid", first.pid},
                       {"runs", after ? comparison.runs_after() : comparison.runs_before},
                       {"runtime_ns", whole(comparison.lengths.mean(after))},
                       {"unexplained_ns", whole(comparison.unexplained.wait.mean(after))}},
                      whole_run, after);
}

Json json_of_lock(const Comparison& comparison, const Change& change, bool after) {
  const std::optional<std::size_t> best = comparison.best_run(change, after);
  if (!best) return {};
  return with_figures({{"name", comparison.lock_in(*best, change)->name},
                       {"acquired", whole(change.acquired.mean(after))},
                       {"contended", whole(change.contended.mean(after))}},
                      change, after);
}

Json json_of(const Comparison& comparison, const SiteChange& site) {
  const Frame& frame = comparison.runs[site.run].profile[site.frame];
  return JsonObject{{"role", site.view == View::holders ? "holder" : "waiter"},
                    {"function", frame.function},
                    {"file", frame.file},
                    {"line", frame.line},
                    {"module", frame.module},
                    {"offset", frame.offset},
                    {"cost_before_ns", whole(site.cost.mean(false))},
                    {"cost_after_ns", whole(site.cost.mean(true))}};
}

Json json_of(const Comparison& comparison, const InsideChange& inside) {
  const auto& [run, part, cost, load] = inside;
  return JsonObject{
      {"activity", part.activity},
      {"detail", part.detail},
      {"function",
       part.frames.empty() ? "" : comparison.runs[run].profile[part.frames[0]].function},
      {"load_before", mean_in(load, false)},
      {"load_after", mean_in(load, true)}};
}

const char* unit_word(Change::Unit unit) {
  return std::array{"given", "acquisition", "second"}.at(position(unit));
}

}  // namespace

std::string render_diff_json(const Comparison& comparison, const RenderOptions& /*options*/) {
  constexpr std::array kPairings{"offset", "name", "origin", "users", "guess"};
  const auto json_of_any = [&](const auto& each) { return json_of(comparison, each); };
  JsonList changes;
  for (const Change& change : comparison.changes) {
    const bool is_paired = comparison.best_run(change, false) && comparison.best_run(change, true);
    std::vector<SiteChange> sites = changed_sites(comparison, change);
    std::erase_if(sites, [](const SiteChange& site) { return !site.cost.exceeds_noise(); });
    changes.add(
        JsonObject{{"verdict", verdict_text(change.verdict)},
                   {"unit", unit_word(change.unit)},
                   {"paired_by", is_paired ? Json(kPairings.at(position(change.pairing))) : Json()},
                   {"before", json_of_lock(comparison, change, false)},
                   {"after", json_of_lock(comparison, change, true)},
                   {"sites", list_of(sites, json_of_any)},
                   {"inside", list_of(changes_inside(comparison, change), json_of_any)}});
  }
  const JsonObject json{{"verdict", verdict_text(comparison.total.verdict)},
                        {"unit", unit_word(comparison.total.unit)},
                        {"noise_known", comparison.runs.size() > 2},
                        {"before", json_of_side(comparison, false)},
                        {"after", json_of_side(comparison, true)},
                        {"changes", changes}};
  return json.indented();
}

}  // namespace mutrace
