#include "report/analysis/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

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

/// Empty where the run cannot tell. A lock that it does not have had no waiting.
std::optional<double> load_in(const Profile& profile, std::optional<LockId> id,
                              const InsidePart& part, const std::string& function) {
  if (!id || profile[*id].wait() == Nanoseconds{}) return 0;
  const Lock& lock = profile[*id];
  const auto is_alike = [&](const Inside& inside) {
    return inside.activity == part.activity && inside.detail == part.detail;
  };
  const auto is_in_doubt = [&](const Inside& inside) {
    return inside.activity == Activity::unsampled ||
           (is_alike(inside) && inside.unplaced && !function.empty());
  };
  constexpr double kMostDoubt = 0.25;
  if (share_inside(lock, is_in_doubt) > kMostDoubt) return std::nullopt;
  const auto passes = [&](const Inside& inside) {
    return is_alike(inside) &&
           (function.empty() || std::ranges::any_of(profile[inside.stack], [&](FrameId frame) {
              return !inside.unplaced && profile[frame].function == function;
            }));
  };
  return load_of(lock.wait(), profile) * share_inside(lock, passes);
}

}  // namespace

std::vector<InsideChange> Comparison::changes_inside(const Change& change,
                                                     const Wrappers& of_before,
                                                     const Wrappers& of_after) const {
  std::vector<std::pair<double, InsideChange>> found;
  std::set<std::tuple<Activity, std::string, std::string>> seen;
  for (const bool is_after : {true, false}) {
    const Profile& profile = is_after ? after : before;
    const std::optional<LockId> id = is_after ? change.after : change.before;
    if (!id) continue;
    for (InsidePart& part : parts_inside(profile, is_after ? of_after : of_before, profile[*id])) {
      // Nameless code cannot be found in the other run.
      while (!part.frames.empty() && profile[part.frames[0]].function.empty())
        part.frames.erase(part.frames.begin());
      const std::string function = part.frames.empty() ? "" : profile[part.frames[0]].function;
      if (part.activity == Activity::unsampled || part.is_rest ||
          !seen.emplace(part.activity, part.detail, function).second)
        continue;
      const auto earlier = load_in(before, change.before, part, function);
      const auto later = load_in(after, change.after, part, function);
      // What is not known may be anything up to all of the lock's waiting.
      const double size = std::max(later.value_or(0) - earlier.value_or(change.load_before),
                                   earlier.value_or(0) - later.value_or(change.load_after));
      if (size >= std::max(0.001, 0.1 * std::max(change.load_before, change.load_after)))
        found.push_back({size, {std::move(part), is_after, earlier, later}});
    }
  }
  std::ranges::stable_sort(found, std::greater{}, [](const auto& each) { return each.first; });
  std::vector<InsideChange> list;
  list.reserve(found.size());
  for (auto& [size, each] : found) list.push_back(std::move(each));
  return list;
}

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
