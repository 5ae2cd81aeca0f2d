#include <array>
#include <nlohmann/json.hpp>

#include "report/analysis/changed_code.hpp"
#include "report/render/diff.hpp"
#include "report/render/diff_wording.hpp"
#include "report/saved/json_names.hpp"

namespace mutrace {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson mean_in(const Figure& figure, bool after) {
  return figure.side(after).empty() ? OrderedJson() : OrderedJson(figure.mean(after));
}

OrderedJson figures_in(const Change& change, bool after) {
  const Spread cost(change.cost.side(after));
  return {{"wait_ns", whole(change.wait.mean(after))}, {"load", mean_in(change.load, after)},
          {"work", mean_in(change.work, after)},       {"cost_ns", whole(cost.mean)},
          {"least_cost_ns", whole(cost.least)},        {"most_cost_ns", whole(cost.most)}};
}

OrderedJson json_of_side(const Comparison& comparison, bool after) {
  const Profile& first = comparison.runs[after ? comparison.runs_before : 0].profile;
  OrderedJson json{{"program", first.program},
                   {"pid", first.pid},
                   {"runs", after ? comparison.runs_after() : comparison.runs_before},
                   {"runtime_ns", whole(comparison.lengths.mean(after))}};
  json.update(figures_in(comparison.total, after));
  return json;
}

OrderedJson json_of_lock(const Comparison& comparison, const Change& change, bool after) {
  const std::optional<std::size_t> best = comparison.best_run(change, after);
  if (!best) return nullptr;
  OrderedJson json{{"name", comparison.lock_in(*best, change)->name},
                   {"acquired", whole(change.acquired.mean(after))},
                   {"contended", whole(change.contended.mean(after))}};
  json.update(figures_in(change, after));
  return json;
}

OrderedJson json_of_sites(const Comparison& comparison, const Change& change) {
  OrderedJson json = OrderedJson::array();
  for (const SiteChange& site : changed_sites(comparison, change)) {
    const Frame& frame = comparison.runs[site.run].profile[site.frame];
    json.push_back({{"role", site.view == View::holders ? "holder" : "waiter"},
                    {"function", frame.function},
                    {"file", frame.file},
                    {"line", frame.line},
                    {"module", frame.module},
                    {"offset", frame.offset},
                    {"cost_before_ns", whole(site.cost.mean(false))},
                    {"cost_after_ns", whole(site.cost.mean(true))}});
  }
  return json;
}

OrderedJson json_of_inside(const Comparison& comparison, const Change& change) {
  OrderedJson json = OrderedJson::array();
  for (const auto& [run, part, cost, load] : changes_inside(comparison, change)) {
    json.push_back(
        {{"activity", word_for(part.activity)},
         {"detail", part.detail},
         {"function",
          part.frames.empty() ? "" : comparison.runs[run].profile[part.frames[0]].function},
         {"load_before", mean_in(load, false)},
         {"load_after", mean_in(load, true)}});
  }
  return json;
}

const char* unit_word(Change::Unit unit) {
  return std::array{"given", "acquisition", "second"}.at(position(unit));
}

}  // namespace

std::string render_diff_json(const Comparison& comparison, const RenderOptions& /*options*/) {
  constexpr std::array kPairings{"offset", "name", "origin", "users", "guess"};
  OrderedJson changes = OrderedJson::array();
  for (const Change& change : comparison.changes) {
    const bool is_paired = comparison.best_run(change, false) && comparison.best_run(change, true);
    changes.push_back({{"verdict", verdict_text(change.verdict)},
                       {"unit", unit_word(change.unit)},
                       {"paired_by", is_paired ? OrderedJson(kPairings.at(position(change.pairing)))
                                               : OrderedJson()},
                       {"before", json_of_lock(comparison, change, false)},
                       {"after", json_of_lock(comparison, change, true)},
                       {"sites", json_of_sites(comparison, change)},
                       {"inside", json_of_inside(comparison, change)}});
  }
  const OrderedJson json{{"verdict", verdict_text(comparison.total.verdict)},
                         {"unit", unit_word(comparison.total.unit)},
                         {"noise_known", comparison.runs.size() > 2},
                         {"before", json_of_side(comparison, false)},
                         {"after", json_of_side(comparison, true)},
                         {"changes", changes}};
  return json.dump(1, ' ', true, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace mutrace
