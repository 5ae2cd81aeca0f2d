// The report as it is by default: what matters, for as long as it fits on a screen.

#include <algorithm>
#include <functional>

#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostLines = 60;
constexpr std::size_t kMostLinesIfIdle = 15;
constexpr std::size_t kMostRows = 5;
/// Of the costliest lock's.
constexpr int kLeastPartOfRow = 50;
constexpr int kLeastPartOfDetails = 10;

bool deserves_details(const Report& report, const Lock& lock, Nanoseconds costliest) {
  if (lock.cost() == Nanoseconds{} || lock.cost() < costliest / kLeastPartOfDetails) return false;
  if (report.verdict == Run::Verdict::contended || !report.narrowed_to.empty() ||
      could_matter(lock.cost(), report))
    return true;
  // It holds nothing back yet, but it is the first that would.
  return lock.cost() >= 20ms && share_of(lock.cost(), report.runtime) >= 0.002 &&
         report.queues.empty() && runtime_that_takes(report, lock).empty();
}

}  // namespace

/// A lock's, or else a SleepPart.
struct TextReport::Details {
  Nanoseconds cost;
  const LockRow* lock;
  std::function<void()> add;
  Extent widest = kShort;
};

void TextReport::add_short_report() {
  const TableRows all = table_.locks(profile_.locks);
  const Nanoseconds costliest = all.shown.empty() ? Nanoseconds{} : all.shown[0]->cost();
  const std::vector<SleepPart> sleeps = wording_.sleep_parts();
  // Each reason takes away from a lock's details, and both leave none.
  const auto reasons_for_less = [&](const Lock& lock) {
    const bool is_dwarfed = !sleeps.empty() && lock.cost() < sleeps[0].wait / kLeastPartOfDetails;
    return int{is_dwarfed} + int{!runtime_that_takes(profile_, lock).empty()};
  };
  std::vector<const LockRow*> rows;
  std::vector<Details> details;
  for (const auto* const list : {&all.shown, &all.beyond}) {
    for (const LockRow* const lock : *list) {
      const bool is_row = list == &all.shown && rows.size() < kMostRows &&
                          (lock->cost() > Nanoseconds{} || sleeps.empty()) &&
                          (lock->cost() >= costliest / kLeastPartOfRow || lock->real_time_use);
      if (is_row) rows.push_back(lock);
      // Time spent spinning is no wait, and ranks nowhere.
      const bool spins = lock->failed_tries >= kManyFailedTries &&
                         std::ranges::count(wording_.findings_on(profile_.id_of(*lock)),
                                            "spinning_tries", &Finding::kind) > 0;
      // What is said of a hang's locks above is all that helps.
      if (!profile_.hang && (spins || (is_row && deserves_details(profile_, *lock, costliest) &&
                                       reasons_for_less(*lock) < 2))) {
        details.push_back({lock->cost(), lock,
                           [=, this, rank = is_row ? rows.size() : 0] { add_lock(*lock, rank); },
                           reasons_for_less(*lock) > 0 ? kShortest : kShort});
      }
    }
  }
  // The first lock comes first, as that is known to be one. The rest go by their size.
  const std::ptrdiff_t leading = details.empty() ? 0 : 1;
  for (const SleepPart& part : sleeps) {
    if (part.wait >= costliest / kLeastPartOfDetails)
      details.push_back({part.wait, nullptr, [&] { add_sleep_part(part); }});
  }
  std::ranges::stable_sort(details.begin() + leading, details.end(), std::greater{},
                           &Details::cost);

  const Page head = page_;
  const std::set<std::string> said_in_head = said_;
  const auto fits = [&](std::size_t table_rows, const std::vector<Extent>& extents) {
    std::tie(page_, said_) = std::pair(head, said_in_head);
    told_stacks_.clear();
    add_lock_table({{rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(table_rows)}});
    std::vector<const LockRow*> shown;
    std::size_t queues = 0;
    for (std::size_t i = 0; i < extents.size(); ++i) {
      extent_ = extents[i];
      details[i].add();
      details[i].lock != nullptr ? shown.push_back(details[i].lock) : void(++queues);
    }
    add_troubles();
    add_symbol_notes(shown,
                     std::span(profile_.queues).first(std::min(queues, profile_.queues.size())));
    if (profile_.has_rows()) {
      const std::size_t others = profile_.locks.size() - table_rows;
      page_.line(fmt::format("--all or MUTRACE_MAX=0 shows the rest: {}details, threads and sleep.",
                             others > 0 ? counted(others, "more row") + ", " : ""),
                 Style::faint);
    }
    return page_.lines() <= (details.empty() && !profile_.hang ? kMostLinesIfIdle : kMostLines);
  };
  // The first is never left out, nor sleep that is longer than its waiting.
  const bool needs_two = details.size() > 1 && details[1].cost > details[0].cost;
  std::vector<Extent> extents(needs_two ? 2 : std::min<std::size_t>(details.size(), 1), kShortest);
  for (std::size_t i = 0; i < details.size(); ++i) {
    std::vector<Extent> more = extents;
    more.resize(std::max(more.size(), i + 1));
    for (const Extent& extent : {kShortest, details[i].widest}) {
      more[i] = extent;
      if (fits(rows.size(), more)) extents = more;
    }
    if (extents.size() <= i) break;
  }
  const std::size_t fewest_rows = std::min<std::size_t>(rows.size(), 1);
  for (std::size_t count = rows.size(); !fits(count, extents) && count > fewest_rows;) --count;
}

}  // namespace mutrace
