#include "report/analysis/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "report/analysis/matching.hpp"

namespace mutrace {
namespace {

using Verdict = Change::Verdict;

/// Less than a tenth, or than a millisecond in each second, is what any two runs differ by.
Verdict verdict_on(const Change& change) {
  const double noise = std::max(0.001, 0.1 * std::max(change.load_before, change.load_after));
  if (std::abs(change.growth()) < noise) return Verdict::same;
  return change.growth() > 0 ? Verdict::worse : Verdict::better;
}

}  // namespace

Comparison::Comparison(const Profile& earlier, const Profile& later)
    : before(earlier), after(later) {
  total = {.load_before = load_of(before.wait(), before),
           .load_after = load_of(after.wait(), after)};
  total.verdict = verdict_on(total);

  const std::vector<std::optional<LockId>> matches = match_locks(before, after);
  std::vector<bool> is_matched(before.locks.size());
  for (std::size_t i = 0; i < after.locks.size() && after.locks[i].is_lock(); ++i) {
    Change change{Verdict::appeared, matches[i], static_cast<LockId>(i), 0,
                  load_of(after.locks[i].wait(), after)};
    if (change.before) {
      is_matched[position(*change.before)] = true;
      change.load_before = load_of(before[*change.before].wait(), before);
      change.verdict = verdict_on(change);
    }
    changes.push_back(change);
  }
  for (std::size_t i = 0; i < before.locks.size() && before.locks[i].is_lock(); ++i) {
    if (!is_matched[i])
      changes.push_back(
          {Verdict::went, static_cast<LockId>(i), {}, load_of(before.locks[i].wait(), before), 0});
  }
  std::ranges::stable_sort(changes, {}, [](const Change& change) {
    return std::pair(change.verdict, -std::abs(change.growth()));
  });
}

}  // namespace mutrace
