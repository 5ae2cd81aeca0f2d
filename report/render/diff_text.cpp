#include <algorithm>

#include "report/analysis/function_names.hpp"
#include "report/analysis/places.hpp"
#include "report/render/diff.hpp"
#include "report/render/page.hpp"
#include "report/render/wording.hpp"

namespace mutrace {
namespace {

using Style = Page::Style;
using Verdict = Change::Verdict;

std::string change_text(const Change& change) {
  if (!change.before && change.after) return "new";
  if (change.before && !change.after) return "gone";
  if (change.load_before == 0) return change.load_after == 0 ? "0%" : "from 0";
  const double ratio = change.load_after / change.load_before;
  if (ratio > 0 && ratio < 0.001) return "-99.9%";
  if (ratio >= 10) return "x" + short_count(scaled(Nanoseconds(1), ratio).count());
  return fmt::format("{:+.{}f}%", 100 * (ratio - 1), ratio > 0 && ratio < 0.01 ? 1 : 0);
}

class DiffReport {
 public:
  DiffReport(const Comparison& comparison, const RenderOptions& options)
      : comparison_(comparison),
        most_(options.settings.number(settings::Id::max)),
        before_(comparison.before),
        after_(comparison.after),
        page_(options.colour) {}

  std::string render() && {
    page_.line("mutrace: comparison", Style::heading);
    add_run("before", comparison_.before, before_);
    add_run("after ", comparison_.after, after_);
    page_.gap();
    add_summary();
    add_table("Worse", Verdict::worse);
    add_table("Appeared", Verdict::appeared);
    add_table("Better", Verdict::better);
    add_table("Went", Verdict::went);
    add_inside();
    if (const auto same =
            std::ranges::count(comparison_.changes, Verdict::same, &Change::verdict)) {
      page_.line(
          fmt::format("About the same: {}, within a tenth or 1 ms/s.", counted(same, "row")));
    }
    page_.paragraph(
        "Waiting is summed over threads and given for each second of its run, so that the runs may "
        "differ in length.",
        0, 0, Style::faint);
    return std::move(page_).finish();
  }

 private:
  void add_run(std::string_view which, const Profile& profile, const Wording& wording) {
    page_.line(fmt::format("  {}  {}", which, wording.headline()));
    for (const std::string& note : loss_notes(profile.losses))
      page_.paragraph(note, 10, 0, Style::alert);
    for (const std::string& note : wording.scope_notes()) page_.paragraph(note, 10);
    for (const std::string& note : wording.doubts()) page_.paragraph(note, 10, 0, Style::alert);
  }

  void add_summary() {
    const Change& total = comparison_.total;
    const auto wall = [](const Profile& profile) {
      return (profile.wall_estimated ? "~" : "") + percent(share_of(profile.wall, profile.runtime));
    };
    page_.line(
        fmt::format("Waiting for locks {}: from {} to {} ({}).",
                    total.verdict == Verdict::worse    ? "rose"
                    : total.verdict == Verdict::better ? "fell"
                                                       : "is about the same",
                    load_text(total.load_before), load_text(total.load_after), change_text(total)),
        total.verdict == Verdict::worse ? Style::alert : Style::plain);
    page_.line(
        fmt::format("At least one thread was waiting for {} of the run before, and {} after.",
                    wall(comparison_.before), wall(comparison_.after)));
    if (!comparison_.after.deadlocks.empty())
      page_.line("The second run has a deadlock.", Style::alert);
    page_.gap();
  }

  static std::string load_of(const Profile& profile, std::optional<LockId> id, double load) {
    return id ? (profile[*id].wait_estimated ? "~" : "") + load_text(load) : "-";
  }

  static void add_rate(Page::Row& row, const Profile& profile, std::optional<LockId> id) {
    const Nanoseconds each_second = scaled(Nanoseconds(id ? profile[*id].acquired() : 0),
                                           share_of(std::chrono::seconds(1), profile.runtime));
    row.push_back(id && !profile[*id].locked_unknown ? short_count(each_second.count()) : "-");
  }

  void add_table(std::string_view title, Verdict verdict) {
    std::vector<Page::Row> rows;
    std::vector<std::string> causes;
    std::uint64_t more = 0;
    for (const Change& change : comparison_.changes) {
      if (change.verdict != verdict) continue;
      if (most_ != 0 && rows.size() >= most_) {
        ++more;
        continue;
      }
      Page::Row& row = rows.emplace_back(Page::Row{
          title_of(change), load_of(comparison_.before, change.before, change.load_before),
          load_of(comparison_.after, change.after, change.load_after), change_text(change)});
      add_rate(row, comparison_.before, change.before);
      add_rate(row, comparison_.after, change.after);
      constexpr double kWorthNaming = 0.001;
      if (change.after && change.growth() >= kWorthNaming)
        add_cause(causes, row[0], comparison_.after[*change.after]);
    }
    if (rows.empty()) return;
    page_.table({{title, -40},
                 {"Before", 9},
                 {"After", 9},
                 {"Change", 7},
                 {"Locked/s before", 16},
                 {"after", 7}},
                rows);
    if (more > 0)
      page_.line(fmt::format("  and {} (--max=0 shows all)", counted(more, "more row")),
                 Style::faint);
    for (const std::string& cause : causes) page_.paragraph(cause, 2, 3, Style::alert);
    page_.gap();
  }

  void add_inside() {
    std::vector<Page::Row> rows;
    const double notable =
        0.02 * std::max(comparison_.total.load_before, comparison_.total.load_after);
    for (const Change& change : comparison_.changes) {
      if (std::max(change.load_before, change.load_after) < notable) continue;
      const auto cell = [](std::optional<double> load, double of_lock) {
        return !load ? "<" + load_text(of_lock) : *load > 0 ? "~" + load_text(*load) : "0";
      };
      for (const InsideChange& inside :
           comparison_.changes_inside(change, before_.wrappers(), after_.wrappers())) {
        rows.push_back(
            {fmt::format("{}: {}", title_of(change),
                         (inside.is_from_after ? after_ : before_).title_of(inside.part)),
             cell(inside.load_before, change.load_before),
             cell(inside.load_after, change.load_after)});
      }
    }
    if (most_ != 0 && rows.size() > most_) rows.resize(most_);
    if (rows.empty()) return;
    page_.table({{"Waiting, by what the holder was doing", -72}, {"Before", 11}, {"After", 11}},
                rows);
    page_.gap();
  }

  [[nodiscard]] std::string title_of(const Change& change) const {
    return change.after ? after_.title_of(comparison_.after[*change.after])
                        : before_.title_of(comparison_.before[change.before.value_or(LockId{})]);
  }

  void add_cause(std::vector<std::string>& causes, const std::string& title,
                 const Lock& lock) const {
    const std::vector<Place> holders = holding_places(comparison_.after, after_.wrappers(), lock);
    if (holders.empty() || holders[0].frames.empty()) return;
    causes.push_back(fmt::format("=> {} of the waiting for {} is now behind {}",
                                 percent(share_of(holders[0].wait, lock.wait())), title,
                                 label_of(comparison_.after[holders[0].frames[0]])));
  }

  const Comparison& comparison_;
  std::uint64_t most_;
  Wording before_;
  Wording after_;
  Page page_;
};

}  // namespace

std::string load_text(double load) {
  const Nanoseconds wait = scaled(std::chrono::seconds(1), load);
  return wait == Nanoseconds{} ? "0" : duration_text(wait) + "/s";
}

std::string render_diff_text(const Comparison& comparison, const RenderOptions& options) {
  return DiffReport(comparison, options).render();
}

}  // namespace mutrace
