#include "report/compare/comparison.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace mutrace {
namespace {

using Verdict = Change::Verdict;
using Unit = Change::Unit;

/// Each run's locks are looked for in the runs before it, the nearest first.
std::vector<Change> line_up(const std::vector<Trial>& runs) {
  std::vector<Change> changes;
  std::vector<std::vector<std::optional<std::size_t>>> rows;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    auto& own = rows.emplace_back(runs[run].profile.locks.size());
    const auto has_strays = [&] {
      return std::ranges::count(own, std::optional<std::size_t>()) > 0;
    };
    for (std::size_t earlier = run; earlier-- > 0 && has_strays();) {
      const std::vector<std::optional<Match>> matches = match_locks(runs[earlier], runs[run]);
      for (std::size_t i = 0; i < own.size(); ++i) {
        const std::optional<Match>& match = matches[i];
        if (own[i] || !match) continue;
        const std::size_t row = rows[earlier][position(match->before)].value_or(0);
        if (changes[row].locks[run]) continue;
        own[i] = row;
        changes[row].locks[run] = static_cast<LockId>(i);
        changes[row].pairing = std::max(changes[row].pairing, match->pairing);
      }
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i]) continue;
      own[i] = changes.size();
      changes.push_back({std::vector<std::optional<LockId>>(runs.size())});
      changes.back().locks[run] = static_cast<LockId>(i);
    }
  }
  return changes;
}

bool differs_by(double factor, const Sides& figure) {
  return figure.exceeds_noise() &&
         figure.larger_mean() > factor * std::min(figure.mean_before(), figure.mean_after());
}

/// A saturated lock waits the same in each second whatever passes through it. Only if its total and
/// its number of waits agree too is there no sign of a change.
bool hides_in_rate(const Change& change, Trend total) {
  constexpr double kSaturated = 0.5;
  return change.load.larger_mean() > kSaturated && !differs_by(2, change.load) &&
         (total != change.load.trend() ||
          (total == Trend::flat && (change.waits.before.empty() || change.waits.after.empty() ||
                                    differs_by(1.25, change.waits))));
}

/// Without the user's count, we only suppose that acquisitions follow the work. That is false of a
/// fix that takes the lock once for a batch, and of a change that takes it more often. Either shows
/// in another pace of acquisitions, with a total that disagrees. A faster server does that too, but
/// then the runs are of one length, and the total moves little.
bool is_contradicted(const Comparison& comparison, const Change& change, Trend cost) {
  const Trend total = change.wait.trend(comparison.least_cost());
  if (change.unit == Unit::second) return hides_in_rate(change, total);
  return change.unit == Unit::acquisition && total != Trend::flat && total != cost &&
         differs_by(1.25, comparison.pace_of(change)) &&
         (comparison.lengths.trend() != Trend::flat || differs_by(2, change.wait));
}

void judge(const Comparison& comparison, Change& change) {
  const Trend cost = change.cost.trend(comparison.least_cost());
  change.is_real = cost != Trend::flat;
  change.verdict = comparison.lacks_figures() || is_contradicted(comparison, change, cost)
                       ? Verdict::unclear
                   : cost == Trend::up   ? Verdict::worse
                   : cost == Trend::down ? Verdict::better
                                         : Verdict::same;
}

Unit unit_for(const Comparison& comparison, const Change& change) {
  if (comparison.runs[0].work > 0) return Unit::given;
  for (std::size_t run = 0; run < comparison.runs.size(); ++run) {
    const Lock* const lock = comparison.lock_in(run, change);
    if (lock != nullptr && (!lock->acquired().is_known() || lock->acquired() < 2))
      return Unit::second;
  }
  return comparison.best_run(change, false) && comparison.best_run(change, true) ? Unit::acquisition
                                                                                 : Unit::second;
}

/// Gives a change that has its unit the figures that follow from its waiting in each run.
void measure(const Comparison& comparison, Change& change,
             const std::function<Time(std::size_t run)>& wait_in) {
  const auto work_in = [&](std::size_t run) -> std::optional<double> {
    if (change.unit == Unit::given) return comparison.runs[run].work;
    if (change.unit == Unit::second) return as_number(comparison.runs[run].profile.runtime) / 1e9;
    const Lock* const lock = comparison.lock_in(run, change);
    return lock != nullptr ? std::optional(static_cast<double>(lock->acquired())) : std::nullopt;
  };
  change.work = comparison.figure(work_in);
  for (std::size_t run = 0; run < comparison.runs.size(); ++run) {
    const double work = work_in(run).value_or(0);
    change.scales.push_back(work > 0 ? change.work.mean_before() / work : 0);
    change.certainty = std::max(change.certainty, wait_in(run).certainty);
  }
  change.wait = comparison.figure([&](std::size_t run) { return as_number(wait_in(run)); });
  change.cost = comparison.figure(
      [&](std::size_t run) { return as_number(wait_in(run)) * change.scales[run]; });
  change.load = comparison.figure(
      [&](std::size_t run) { return load_of(wait_in(run), comparison.runs[run].profile); });
}

Time unexplained_in(const Report& report) {
  Time all;
  for (const Queue& queue : report.queues) all += queue.wait;
  return all;
}

Change unexplained_of(const Comparison& comparison) {
  Change change{.unit = comparison.runs[0].work > 0 ? Unit::given : Unit::second};
  measure(comparison, change,
          [&](std::size_t run) { return unexplained_in(comparison.runs[run].profile); });
  judge(comparison, change);
  return change;
}

void measure_lock(const Comparison& comparison, Change& change) {
  change.unit = unit_for(comparison, change);
  measure(comparison, change, [&](std::size_t run) {
    const Lock* const lock = comparison.lock_in(run, change);
    return lock != nullptr ? lock->wait() : Time();
  });
  change.waits = comparison.figure([&](std::size_t run) -> std::optional<double> {
    const Lock* const lock = comparison.lock_in(run, change);
    if (lock == nullptr || lock->is_sampled()) return std::nullopt;
    return lock->wait_count();
  });
  const auto counts = [&](Count (Row::*count)() const) {
    return comparison.figure([&](std::size_t run) {
      const Lock* const lock = comparison.lock_in(run, change);
      return lock != nullptr ? static_cast<double>((lock->*count)()) : 0;
    });
  };
  change.acquired = counts(&Lock::acquired);
  change.contended = counts(&Lock::contended);
  judge(comparison, change);
  if (comparison.lacks_figures()) return;
  if (!comparison.best_run(change, false)) change.verdict = Verdict::appeared;
  if (!comparison.best_run(change, true)) change.verdict = Verdict::went;
}

Change total_of(const Comparison& comparison) {
  const Change& unexplained = comparison.unexplained;
  Change total{.unit = unexplained.unit};
  measure(comparison, total, [&](std::size_t run) {
    Time wait = comparison.runs[run].profile.wait();
    wait += unexplained_in(comparison.runs[run].profile);
    return wait;
  });
  std::map<Unit, double> by_unit{{unexplained.unit, unexplained.wait.larger_mean()}};
  double most = unexplained.wait.larger_mean();
  const Change* heaviest = nullptr;
  for (const Change& change : comparison.changes) {
    by_unit[change.unit] += change.wait.larger_mean();
    if (change.wait.larger_mean() > most) {
      most = change.wait.larger_mean();
      total.waits = change.waits;
    }
    if (change.unit == Unit::acquisition &&
        (heaviest == nullptr || change.wait.mean_after() > heaviest->wait.mean_after()))
      heaviest = &change;
  }
  // The acquisitions of a lock with a sliver of the waiting say nothing of the work.
  if (heaviest != nullptr && by_unit[Unit::acquisition] < total.wait.larger_mean() / 4)
    heaviest = nullptr;
  if (total.unit == Unit::second) total.work = heaviest != nullptr ? heaviest->work : Sides();
  if (heaviest != nullptr) total.locks = heaviest->locks;
  if (by_unit[Unit::acquisition] >= by_unit[total.unit] && heaviest != nullptr) {
    total.unit = Unit::acquisition;
    total.cost = comparison.figure([&](std::size_t run) {
      double cost =
          as_number(unexplained_in(comparison.runs[run].profile)) * unexplained.scales[run];
      for (const Change& change : comparison.changes) {
        if (const Lock* const lock = comparison.lock_in(run, change))
          cost += as_number(lock->wait()) * change.scales[run];
      }
      return cost;
    });
  }
  judge(comparison, total);
  return total;
}

}  // namespace

Comparison::Comparison(std::vector<Trial> all, std::size_t before)
    : runs(std::move(all)),
      runs_before(before),
      lengths(figure([&](std::size_t run) { return as_number(runs[run].profile.runtime); })),
      changes(line_up(runs)) {
  for (Change& change : changes) measure_lock(*this, change);
  // An unclear one may have no change of cost, and a large one of its total.
  std::ranges::stable_sort(changes, std::greater{}, [](const Change& change) {
    return std::abs((change.verdict == Verdict::unclear ? change.wait : change.cost).growth());
  });
  unexplained = unexplained_of(*this);
  total = total_of(*this);
}

bool Comparison::lacks_figures() const {
  return std::ranges::any_of(
      runs, [](const Trial& run) { return run.profile.losses.may_hide_waiting(); });
}

Sides Comparison::figure(
    const std::function<std::optional<double>(std::size_t run)>& value_in) const {
  Sides figure;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (const std::optional<double> value = value_in(run))
      (run < runs_before ? figure.before : figure.after).push_back(*value);
  }
  return figure;
}

Sides Comparison::pace_of(const Change& change) const {
  if (change.work.before.size() + change.work.after.size() != runs.size()) return {};
  return figure([&](std::size_t run) {
    const double work =
        run < runs_before ? change.work.before[run] : change.work.after[run - runs_before];
    return work / std::max(1.0, as_number(runs[run].profile.runtime));
  });
}

const Lock* Comparison::lock_in(std::size_t run, const Change& change) const {
  const std::optional<LockId>& id = change.locks[run];
  return id ? &runs[run].profile[*id] : nullptr;
}

std::optional<std::size_t> Comparison::best_run(const Change& change, bool after) const {
  std::optional<std::size_t> best;
  for (std::size_t run = after ? runs_before : 0; run < (after ? runs.size() : runs_before);
       ++run) {
    const Lock* const lock = lock_in(run, change);
    if (lock != nullptr && (!best || lock->wait() > lock_in(*best, change)->wait())) best = run;
  }
  return best;
}

std::size_t Comparison::latest_run(const Change& change) const {
  return best_run(change, true).value_or(best_run(change, false).value_or(0));
}

bool Comparison::is_worse(const Change& change) const {
  // New locks are what sharding makes.
  if (change.verdict == Verdict::appeared && total.verdict == Verdict::better) return false;
  // It may be the same waiting, which now shows as a lock's.
  if (&change != &total && change.wait.growth() > 0 &&
      change.wait.growth() < -unexplained.wait.growth())
    return false;
  if (change.verdict == Verdict::unclear)
    return change.wait.trend(total.wait.larger_mean() / 20) == Trend::up;
  return change.is_real && change.cost.growth() >= total.cost.larger_mean() / 20;
}

std::vector<Narrowing> narrowings_for(const std::vector<Trial>& runs, std::size_t runs_before,
                                      const Narrowing& asked) {
  std::vector<Narrowing> narrowings(runs.size(), asked);
  if (asked.locks.empty()) return narrowings;
  std::vector<std::set<std::string>> named;
  for (const Trial& run : runs) {
    const Profile profile = narrow(run.profile, {asked.locks});
    std::set<std::string>& names = named.emplace_back();
    for (const Lock& lock : profile.locks) names.insert(lock.name);
  }
  const Comparison paired(runs, runs_before);
  for (const Change& change : paired.changes) {
    std::vector<std::pair<std::size_t, std::string>> missed;
    bool is_meant = false;
    for (std::size_t run = 0; run < runs.size(); ++run) {
      const Lock* const lock = paired.lock_in(run, change);
      if (lock == nullptr) continue;
      is_meant |= named[run].contains(lock->name);
      if (!named[run].contains(lock->name)) missed.emplace_back(run, lock->name);
    }
    if (!is_meant) continue;
    for (const auto& [run, name] : missed) narrowings[run].locks.push_back(name);
  }
  return narrowings;
}

}  // namespace mutrace
