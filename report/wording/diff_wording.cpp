#include "report/wording/diff_wording.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "report/compare/changed_code.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

using Verdict = Change::Verdict;
using Unit = Change::Unit;
using Spelling = std::function<std::string(double)>;

std::string time_text(double time) {
  return time > 0 && time < 10 ? fmt::format("{:.2g} ns", time)
                               : duration_text(scaled(Nanoseconds(1), time));
}

std::string count_text(double count) { return short_count(whole(count)); }

Spelling marking(const Change& change, const Spelling& spell) {
  return [=, certainty = change.certainty](double value) {
    return value > 0 ? marked(spell(value), certainty) : spell(value);
  };
}

std::string change_text(const Sides& figure) {
  if (figure.mean_before() == 0) return figure.mean_after() == 0 ? "0%" : "from 0";
  const double ratio = figure.mean_after() / figure.mean_before();
  if (ratio > 0 && ratio < 0.001) return "-99.9%";
  if (ratio >= 10) return "x" + count_text(ratio);
  if (std::abs(ratio - 1) < 0.005) return "0%";
  return fmt::format("{:+.{}f}%", 100 * (ratio - 1), ratio > 0 && ratio < 0.01 ? 1 : 0);
}

std::string spread_text(const std::vector<double>& runs, const Spelling& spell) {
  const Spread spread(runs);
  return runs.size() < 2 ? "" : spell(spread.least) + " to " + spell(spread.most);
}

/// Without the columns in which no row has anything.
DiffWording::Table without_blanks(DiffWording::Table table) {
  for (auto column = std::ssize(table.columns); column-- > 1;) {
    if (std::ranges::any_of(table.rows, [&](const Page::Row& row) { return !row[column].empty(); }))
      continue;
    table.columns.erase(table.columns.begin() + column);
    for (Page::Row& row : table.rows) row.erase(row.begin() + column);
  }
  return table;
}

}  // namespace

const char* verdict_text(Verdict verdict) {
  return std::array{"worse", "appeared", "better", "went", "same", "unclear"}.at(position(verdict));
}

std::string load_text(double load) {
  const Nanoseconds wait = scaled(std::chrono::seconds(1), load);
  return wait == Nanoseconds{} ? "0" : duration_text(wait) + "/s";
}

DiffWording::DiffWording(const Comparison& comparison, std::uint64_t most)
    : comparison_(comparison), most_(most) {
  for (const Trial& run : comparison.runs) wordings_.emplace_back(run.profile);
  for (const Change& change : comparison.changes) {
    if (most != 0 && !change.is_real && change.verdict != Verdict::unclear && !is_large(change))
      continue;
    if (most == 0 || shown_.size() < most) {
      shown_.push_back(&change);
    } else {
      ++beyond_;
    }
  }
}

bool DiffWording::is_large(const Change& change) const {
  return change.cost.larger_mean() >
         std::max(comparison_.least_cost(), comparison_.total.cost.larger_mean() / 20);
}

std::string DiffWording::title_of(const Change& change) const {
  const std::size_t run = comparison_.latest_run(change);
  return wordings_[run].title_of(*comparison_.lock_in(run, change));
}

std::vector<std::string> DiffWording::sides() const {
  const auto side = [&](std::string_view name, std::size_t first, std::size_t runs) {
    return fmt::format("{}  {}{}", name, wordings_[first].headline(),
                       runs > 1 ? "; and " + counted(runs - 1, "more run") : "");
  };
  return {side("before", 0, comparison_.runs_before),
          side("after ", comparison_.runs_before, comparison_.runs_after())};
}

std::vector<std::string> DiffWording::warnings() const {
  std::vector<std::string> warnings;
  // Runs of one side mostly say the same with other figures, so the first to have any will do.
  std::set<std::pair<bool, std::size_t>> said;
  for (std::size_t run = 0; run < wordings_.size(); ++run) {
    const Report& profile = comparison_.runs[run].profile;
    const bool is_after = run >= comparison_.runs_before;
    const std::string busy = wordings_[run].busy_cpus_note();
    const std::array kinds{
        !profile.hang
            ? std::vector<std::string>()
            : std::vector<std::string>{profile.deadlocks.empty() ? "A run is hung."
                                                                 : "A run has a deadlock."},
        loss_notes(profile.losses), wordings_[run].scope_notes(), wordings_[run].doubts(),
        is_after || busy.empty() ? std::vector<std::string>() : std::vector{busy}};
    for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
      if (kinds[kind].empty() || !said.emplace(is_after, kind).second) continue;
      for (const std::string& note : kinds[kind])
        warnings.push_back((is_after ? "After: " : "Before: ") + note);
    }
  }
  return warnings;
}

std::string DiffWording::verdict() const {
  const Change& total = comparison_.total;
  const std::string_view basis =
      total.unit == Unit::second ? "in each second" : "for the same work";
  const std::string_view waiting = comparison_.unexplained.wait.larger_mean() > 0
                                       ? "the waiting for locks, with sleep that may be one,"
                                       : "the waiting for locks";
  if (comparison_.lacks_figures())
    return "Unclear: a run has lost figures, and may have waited any amount more than it shows.";
  if (total.verdict == Verdict::unclear && total.wait.trend() == total.cost.trend())
    return "Unclear: a lock that is always taken makes threads wait the same, whatever work is "
           "done.";
  if (total.verdict == Verdict::unclear) {
    return fmt::format("Unclear: {} changed by {} in all, but by {} {}.", waiting,
                       change_text(total.wait), change_text(total.cost),
                       total.unit == Unit::second ? basis : "for each acquisition");
  }
  const Spelling spell = marking(total, [&](double cost) {
    return total.unit == Unit::second ? load_text(cost / comparison_.lengths.mean_before())
                                      : time_text(cost);
  });
  const std::string figures = fmt::format(
      "from {} to {}{}", spell(total.cost.mean_before()), spell(total.cost.mean_after()),
      total.cost.mean_before() > 0 ? " (" + change_text(total.cost) + ")" : "");
  const bool knows_noise = comparison_.runs.size() > 2;
  if (total.verdict == Verdict::same) {
    return fmt::format("{}: {}, {} went {}.",
                       knows_noise && !total.cost.exceeds_noise() ? "No change beyond the noise"
                                                                  : "About the same",
                       basis, waiting, figures);
  }
  const bool is_worse = total.verdict == Verdict::worse;
  return fmt::format("{}{}: {}, {} {} {}.", is_worse ? "Worse" : "Better",
                     knows_noise ? "" : ", unless it is noise", basis, waiting,
                     is_worse ? "rose" : "fell", figures);
}

void DiffWording::add_remarks_on_work(std::vector<std::string>& remarks) const {
  if (comparison_.lacks_figures()) return;
  const Change& total = comparison_.total;
  const Sides pace = comparison_.pace_of(total);
  std::vector<std::string> falls;
  if (total.work.trend() == Trend::down) falls.push_back(change_text(total.work) + " in all");
  if (pace.trend() == Trend::down) falls.push_back(change_text(pace) + " in each second");
  if (!falls.empty()) {
    remarks.push_back(fmt::format(
        "The work done fell{}: {}.",
        total.unit == Unit::given ? ""
                                  : ", if the acquisitions of " + title_of(total) + " follow it",
        fmt::join(falls, ", and ")));
  }
  constexpr std::string_view kAdvice = "--before-work and --after-work take your count.";
  if (std::ranges::any_of(shown_,
                          [](const Change* each) { return each->verdict == Verdict::unclear; }) ||
      total.verdict == Verdict::unclear) {
    remarks.push_back(fmt::format(
        "What is unclear hangs on how much work each run did, which we cannot see: {}", kAdvice));
  } else if (total.unit == Unit::acquisition) {
    remarks.push_back(fmt::format("Each lock's acquisitions stand for the work; {}", kAdvice));
  } else if (total.unit == Unit::second && total.wait.larger_mean() > 0) {
    remarks.push_back(
        fmt::format("Time stands for the work, as the busiest locks have no count of acquisitions "
                    "on both sides; {}",
                    kAdvice));
  }
}

std::vector<std::string> DiffWording::remarks() const {
  std::vector<std::string> remarks;
  const auto worse = std::ranges::find_if(
      comparison_.changes, [&](const Change& change) { return comparison_.is_worse(change); });
  if (worse != comparison_.changes.end() && comparison_.total.verdict != Verdict::worse &&
      comparison_.total.verdict != Verdict::unclear)
    remarks.push_back(fmt::format("But the waiting for {} rose.", title_of(*worse)));
  if (comparison_.runs.size() == 2) {
    remarks.emplace_back(
        "With one run on each side, the noise is not known. Give several: diff BEFORE... vs "
        "AFTER...");
  }
  add_remarks_on_work(remarks);
  if (std::ranges::any_of(shown_,
                          [](const Change* each) { return each->pairing == Pairing::guess; })) {
    remarks.emplace_back(
        "A lock marked ? was paired by a guess, as nothing that the runs share tells it from "
        "others. "
        "Debug symbols would, or mutrace_name().");
  }
  return remarks;
}

DiffWording::Table DiffWording::totals() const {
  Table table{{{"All locks", -30},
               {"Before", 8},
               {"Spread", 20},
               {"After", 8},
               {"Spread", 20},
               {"Change", 7}}};
  const auto add = [&](std::string title, const Sides& figure, const Spelling& spell) {
    if (figure.before.empty()) return;
    table.rows.push_back({std::move(title), spell(figure.mean_before()),
                          spread_text(figure.before, spell), spell(figure.mean_after()),
                          spread_text(figure.after, spell), change_text(figure)});
  };
  const Change& total = comparison_.total;
  const Change& unexplained = comparison_.unexplained;
  if (total.unit != Unit::second)
    add("Waiting for the same work", total.cost, marking(total, time_text));
  add("Waiting in all", total.wait, marking(total, time_text));
  if (unexplained.wait.larger_mean() > 0)
    add("Of that, not explained", unexplained.wait, marking(unexplained, time_text));
  add("Waiting in each second", total.load, marking(total, load_text));
  add(unexplained.wait.larger_mean() > 0 ? "Run with a known lock's waiter"
                                         : "Share of the run with a waiter",
      comparison_.figure([&](std::size_t run) {
        return load_of(comparison_.runs[run].profile.wall, comparison_.runs[run].profile);
      }),
      [](double share) { return percent(share); });
  add("Length of the run", comparison_.lengths, time_text);
  if (total.unit == Unit::given) add("Work done", total.work, count_text);
  return table;
}

Page::Row DiffWording::side_of_lock(const Change& change, bool after) const {
  const std::optional<std::size_t> run = comparison_.best_run(change, after);
  Page::Row row{"", "", after ? "after" : "before", "-", "", "", "", ""};
  if (!run) return row;
  const Lock& lock = *comparison_.lock_in(*run, change);
  const Spelling per_unit =
      marking(change, [&](double cost) { return time_text(cost / change.work.mean_before()); });
  const std::string unit = std::array{"/unit", "/acq.", "/s"}.at(position(change.unit));
  row[3] = per_unit(change.cost.mean(after)) + unit;
  row[4] = spread_text(change.cost.side(after), per_unit);
  if (!row[4].empty()) row[4] += unit;
  row[5] = marking(change, time_text)(change.wait.mean(after));
  row[6] = marking(change, load_text)(change.load.mean(after));
  row[7] = marked(count_text(change.acquired.mean(after)), lock.acquired().certainty);
  return row;
}

DiffWording::Table DiffWording::locks() const {
  Table table{{{"Lock", comparison_.runs.size() > 2 ? -16 : -38},
               {"Verdict", -14},
               {"", 6},
               {"Waiting", 11},
               {"Spread", 21},
               {"Total", 7},
               {"Rate", 9},
               {"Locked", 6}}};
  for (const Change* const change : shown_) {
    Page::Row& first = table.rows.emplace_back(side_of_lock(*change, false));
    first[0] = title_of(*change) + (change->pairing == Pairing::guess ? " ?" : "");
    first[1] = verdict_text(change->verdict);
    if (change->verdict == Verdict::worse || change->verdict == Verdict::better)
      first[1] += " " + change_text(change->cost);
    if (change->verdict == Verdict::same && !change->cost.exceeds_noise() &&
        comparison_.runs.size() > 2)
      first[1] = "within noise";
    table.locks.insert(table.locks.end(), 2, change);
    table.rows.push_back(side_of_lock(*change, true));
  }
  if (const std::size_t rest = comparison_.changes.size() - shown_.size(); rest > 0) {
    table.footnote =
        fmt::format("{}{} with no change beyond a tenth, 1 ms/s or the noise (--all shows them).",
                    beyond_ > 0 ? counted(beyond_, "smaller change") + ", and " : "",
                    counted(rest - beyond_, "lock"));
  }
  return table;
}

void DiffWording::keep_most(Table& table) const {
  if (most_ == 0 || table.rows.size() <= most_) return;
  table.footnote = fmt::format("And {} more.", exact_count(table.rows.size() - most_));
  table.rows.resize(most_);
}

DiffWording::Table DiffWording::sites() const {
  Table table{{{"Waiting for the same work, by call site", -59},
               {"Before", 9},
               {"After", 9},
               {"Change", 8},
               {"Noise", 7}}};
  for (const Change* const change : shown_) {
    if (!is_large(*change) || change->verdict == Verdict::unclear) continue;
    const Spelling spell = marking(*change, time_text);
    for (const SiteChange& site : changed_sites(comparison_, *change)) {
      table.rows.push_back({fmt::format("{}: {} {}", title_of(*change),
                                        site.view == View::holders ? "held by" : "waited in",
                                        label_of(comparison_.runs[site.run].profile[site.frame])),
                            spell(site.cost.mean_before()), spell(site.cost.mean_after()),
                            change_text(site.cost),
                            comparison_.runs.size() == 2 ? "unknown"
                            : site.cost.exceeds_noise()  ? "beyond"
                                                         : "within"});
    }
  }
  keep_most(table);
  return table;
}

DiffWording::Table DiffWording::inside() const {
  Table table{{{"Waiting for the same work, by what the holder was doing", -66},
               {"Before", 9},
               {"After", 9}}};
  const auto cell = [](const std::vector<double>& runs, double of_lock) {
    const double mean = Spread(runs).mean;
    return runs.empty() ? "<" + time_text(of_lock)
           : mean > 0   ? marked(time_text(mean), Certainty::estimated)
                        : "0";
  };
  for (const Change* const change : shown_) {
    if (!is_large(*change) || change->verdict == Verdict::unclear) continue;
    for (const InsideChange& each : changes_inside(comparison_, *change)) {
      table.rows.push_back(
          {fmt::format("{}: {}", title_of(*change), wordings_[each.run].title_of(each.part)),
           cell(each.cost.before, change->cost.mean_before()),
           cell(each.cost.after, change->cost.mean_after())});
    }
  }
  keep_most(table);
  return table;
}

std::vector<DiffWording::Table> DiffWording::tables() const {
  std::vector<Table> tables;
  for (const Table& table : {totals(), locks(), sites(), inside()}) {
    if (!table.rows.empty()) tables.push_back(without_blanks(table));
  }
  return tables;
}

}  // namespace mutrace
