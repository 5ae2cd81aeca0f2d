#include "report/compare/changed_code.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "report/base/glibc_files.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

/// Of a lock's waiting: with more that is unknown, the rest cannot be compared.
constexpr double kMostDoubt = 0.25;

double least_part(const Comparison& comparison, const Change& change) {
  return std::max(comparison.least_cost(), 0.1 * change.cost.larger_mean());
}

/// The same for one site in all runs. Empty if there is no such thing.
std::string key_of_site(const Comparison& comparison, const Trial& run, const Frame& frame) {
  const bool is_same_everywhere = std::ranges::all_of(comparison.runs, [&](const Trial& other) {
    const Module* const module = run.shared_with(other, frame.module);
    return module != nullptr && std::ranges::any_of(other.profile.modules, [&](const Module& twin) {
             return twin.build_id == module->build_id && twin.symbols == module->symbols;
           });
  });
  if (!is_same_everywhere) return bare_name(frame.function);
  return frame.line != 0 ? label_of(frame) : std::to_string(frame.offset);
}

void add_sites(const Comparison& comparison, const Change& change, View view,
               std::vector<SiteChange>& found) {
  struct Site {
    SiteChange change;
    std::map<std::size_t, Nanoseconds> waits;
  };
  std::map<std::string, Site> sites;
  for (std::size_t i = 0; i < comparison.runs.size(); ++i) {
    const Trial& run = comparison.runs[i];
    const Lock* const lock = comparison.lock_in(i, change);
    if (lock == nullptr) continue;
    Nanoseconds unknown{};
    for (const Place& place : view == View::holders ? holding_places(run.profile, *lock)
                                                    : waiting_places(run.profile, *lock)) {
      const std::string key =
          place.frames.empty() ? "" : key_of_site(comparison, run, run.profile[place.frames[0]]);
      if (key.empty()) {
        unknown += place.wait;
        continue;
      }
      Site& site = sites[key];
      if (!site.waits.contains(i)) site.change = {view, i, place.frames[0]};
      site.waits[i] += place.wait;
    }
    if (as_number(unknown) * change.scales[i] > kMostDoubt * change.cost.larger_mean()) return;
  }
  for (auto& each : sites) {
    Site& site = each.second;
    site.change.cost = comparison.figure(
        [&](std::size_t run) { return as_number(site.waits[run]) * change.scales[run]; });
    if (std::abs(site.change.cost.growth()) >=
        std::max(least_part(comparison, change), 0.1 * site.change.cost.larger_mean()))
      found.push_back(std::move(site.change));
  }
}

/// Empty where the run cannot tell. A lock that it does not have had no waiting.
std::optional<double> wait_inside(const Profile& profile, const Lock* lock, const InsidePart& part,
                                  const std::string& function) {
  if (lock == nullptr || lock->wait() == Nanoseconds{}) return 0;
  const auto is_alike = [&](const Inside& inside) {
    return inside.activity == part.activity && inside.detail == part.detail;
  };
  const auto passes = [&](const Inside& inside) {
    return is_alike(inside) &&
           (function.empty() || std::ranges::any_of(profile[inside.stack], [&](FrameId frame) {
              return !inside.unplaced && profile[frame].function == function;
            }));
  };
  const auto is_nameless = [&](FrameId frame) {
    return profile[frame].function.empty() && !is_file_of_glibc(profile[frame].module);
  };
  const auto is_in_doubt = [&](const Inside& inside) {
    return inside.activity == Activity::unsampled ||
           (is_alike(inside) && !passes(inside) &&
            (inside.unplaced || std::ranges::any_of(profile[inside.stack], is_nameless)));
  };
  if (share_inside(*lock, is_in_doubt) > kMostDoubt) return std::nullopt;
  return as_number(lock->wait()) * share_inside(*lock, passes);
}

/// A side that is not known may have anything up to all of the lock's cost.
double least_change_of(const Sides& part, const Sides& whole) {
  if (!part.before.empty() && !part.after.empty())
    return part.exceeds_noise() ? std::abs(part.growth()) : 0;
  return part.before.empty() ? part.mean_after() - whole.mean_before()
                             : part.mean_before() - whole.mean_after();
}

}  // namespace

std::vector<SiteChange> changed_sites(const Comparison& comparison, const Change& change) {
  std::vector<SiteChange> found;
  if (change.cost.larger_mean() < comparison.least_cost()) return found;
  for (const View view : {View::holders, View::waiters}) add_sites(comparison, change, view, found);
  std::ranges::stable_sort(found, {}, [](const SiteChange& site) {
    return std::pair(site.view, -std::abs(site.cost.growth()));
  });
  return found;
}

std::vector<InsideChange> changes_inside(const Comparison& comparison, const Change& change) {
  std::vector<InsideChange> found;
  std::set<std::tuple<Activity, std::string, std::string>> seen;
  for (const bool is_after : {true, false}) {
    const std::optional<std::size_t> best = comparison.best_run(change, is_after);
    if (!best) continue;
    const Trial& run = comparison.runs[*best];
    for (InsidePart& part : parts_inside(run.profile, *comparison.lock_in(*best, change))) {
      // Nameless code cannot be found in another run.
      while (!part.frames.empty() && run.profile[part.frames[0]].function.empty())
        part.frames.erase(part.frames.begin());
      const std::string function = part.frames.empty() ? "" : run.profile[part.frames[0]].function;
      if (part.activity == Activity::unsampled || part.is_rest ||
          !seen.emplace(part.activity, part.detail, function).second)
        continue;
      const auto figure = [&](const auto& factor_in) {
        return comparison.figure([&](std::size_t i) {
          const std::optional<double> wait = wait_inside(
              comparison.runs[i].profile, comparison.lock_in(i, change), part, function);
          return wait ? std::optional(*wait * factor_in(i)) : std::nullopt;
        });
      };
      const Sides cost = figure([&](std::size_t i) { return change.scales[i]; });
      const Sides load = figure(
          [&](std::size_t i) { return load_of(Nanoseconds(1), comparison.runs[i].profile); });
      if (least_change_of(cost, change.cost) >= least_part(comparison, change))
        found.push_back({*best, std::move(part), cost, load});
    }
  }
  // A part without a place takes in those with one, and so may only repeat them.
  std::erase_if(found, [placed = found](const InsideChange& each) {
    return each.part.frames.empty() && std::ranges::any_of(placed, [&](const InsideChange& other) {
             return !other.part.frames.empty() && other.part.activity == each.part.activity &&
                    other.part.detail == each.part.detail &&
                    other.cost.larger_mean() > each.cost.larger_mean() / 2;
           });
  });
  std::ranges::stable_sort(found, std::greater{}, [&](const InsideChange& each) {
    return least_change_of(each.cost, change.cost);
  });
  return found;
}

}  // namespace mutrace
