#include "report/analysis/matching.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "report/analysis/function_names.hpp"
#include "report/analysis/wrappers.hpp"

namespace mutrace {
namespace {

/// What is left of a lock after a rebuild.
struct Likeness {
  LockId id;
  const Lock* lock;
  /// Of its origin, innermost first; and the lines or offsets, which keep their order.
  std::vector<std::string> functions;
  std::vector<std::uint64_t> lines;
  /// The functions with a real part in its waiting, and the one that first used it.
  std::set<std::string> users;
  bool is_matched = false;

  [[nodiscard]] bool is_named() const { return lock->naming != Lock::Naming::origin; }
};

std::vector<Likeness> likenesses_in(const Profile& profile) {
  std::vector<std::string> names;
  for (const Frame& frame : profile.frames) {
    names.push_back(frame.function.empty() ? std::string(file_name(frame.module))
                                           : bare_name(frame.function));
  }
  const Wrappers wrappers(profile, profile.wrappers);
  std::vector<Likeness> all;
  for (const Lock& lock : profile.locks) {
    if (!lock.is_lock()) continue;
    Likeness& likeness = all.emplace_back(Likeness{static_cast<LockId>(all.size()), &lock});
    for (const FrameId frame : wrappers.best_frames(lock.origin)) {
      likeness.functions.push_back(names[position(frame)]);
      likeness.lines.push_back(profile[frame].line != 0 ? profile[frame].line
                                                        : profile[frame].offset);
    }
    std::map<std::string, Nanoseconds> parts;
    const auto add_user = [&](StackId stack, Nanoseconds wait) {
      const Stack frames = wrappers.telling_frames(stack);
      if (!frames.empty() && !profile[frames[0]].function.empty())
        parts[names[position(frames[0])]] += wait;
    };
    if (!lock.origin_is_init) add_user(lock.origin, lock.wait());
    for (const Waiter& waiter : lock.waiters) add_user(waiter.stack, waiter.wait);
    for (const Holder& holder : lock.holders) add_user(holder.acquired_at, holder.wait);
    for (const auto& [function, wait] : parts) {
      if (wait >= lock.wait() / 10) likeness.users.insert(function);
    }
  }
  return all;
}

/// Larger is more alike. Zero is nothing in common.
std::tuple<double, std::size_t> resemblance(const Likeness& a, const Likeness& b) {
  const auto shared = static_cast<double>(
      std::ranges::count_if(a.users, [&](const auto& user) { return b.users.contains(user); }));
  const std::size_t same_path =
      std::ranges::mismatch(a.functions, b.functions).in1 - a.functions.begin();
  return {shared / std::max(1.0, static_cast<double>(a.users.size() + b.users.size()) - shared),
          same_path};
}

class Matcher {
 public:
  Matcher(const Profile& before, const Profile& after)
      : sides_{likenesses_in(before), likenesses_in(after)}, matches_(after.locks.size()) {}

  std::vector<std::optional<LockId>> match() && {
    using Words = std::vector<std::string>;
    // A mutex that a fix has made an rwlock is still the same lock, so the kind is in no key.
    pair_by([](const Likeness& each) {
      return each.is_named()
                 ? Words{"", each.lock->name, std::string(file_name(each.lock->defined_in))}
                 : each.functions;
    });
    pair_by([](const Likeness& each) {
      if (each.is_named()) return Words{"", each.lock->name};
      return each.functions.empty() ? Words{} : Words{each.functions[0]};
    });
    Candidates rest;
    for (std::size_t side = 0; side < 2; ++side) {
      for (Likeness& each : sides_[side]) {
        if (!each.is_matched && !each.is_named()) rest[side].push_back(&each);
      }
    }
    pair_by_resemblance(rest, kMostlyShared);
    return std::move(matches_);
  }

 private:
  using Candidates = std::array<std::vector<Likeness*>, 2>;
  static constexpr double kMostlyShared = 0.5;

  void pair(Likeness& before, Likeness& after) {
    before.is_matched = after.is_matched = true;
    matches_[position(after.id)] = before.id;
  }

  template <typename Key>
  void pair_by(Key key) {
    std::map<std::vector<std::string>, Candidates> alike;
    for (std::size_t side = 0; side < 2; ++side) {
      for (Likeness& each : sides_[side]) {
        if (!each.is_matched) alike[key(each)][side].push_back(&each);
      }
    }
    for (auto& [words, candidates] : alike) {
      if (candidates[0].size() != candidates[1].size()) {
        pair_by_resemblance(candidates, 0);
        continue;
      }
      for (auto& side : candidates) {
        std::ranges::stable_sort(side, {}, [](const Likeness* each) {
          return std::tie(each->lines, each->lock->kind, each->lock->id);
        });
      }
      // Lines can be swapped, so their order counts only where the users say nothing.
      pair_by_resemblance(candidates, kMostlyShared);
      for (auto& side : candidates)
        std::erase_if(side, [](const Likeness* each) { return each->is_matched; });
      for (std::size_t i = 0; i < candidates[0].size(); ++i)
        pair(*candidates[0][i], *candidates[1][i]);
    }
  }

  /// Ties go by the candidates' order. Only the first are compared, as the cost is quadratic.
  void pair_by_resemblance(const Candidates& candidates, double least_shared) {
    constexpr std::ptrdiff_t kMostCompared = 300;
    std::vector<std::tuple<std::tuple<double, std::size_t, std::ptrdiff_t>, Likeness*, Likeness*>>
        pairs;
    for (std::ptrdiff_t i = 0; i < std::min(std::ssize(candidates[0]), kMostCompared); ++i) {
      for (std::ptrdiff_t j = 0; j < std::min(std::ssize(candidates[1]), kMostCompared); ++j) {
        const auto [shared, same_path] = resemblance(*candidates[0][i], *candidates[1][j]);
        if (shared >= least_shared)
          pairs.emplace_back(std::tuple(shared, same_path, -std::abs(i - j)), candidates[0][i],
                             candidates[1][j]);
      }
    }
    std::ranges::stable_sort(pairs, std::greater{},
                             [](const auto& each) { return std::get<0>(each); });
    for (const auto& [score, before, after] : pairs) {
      if (!before->is_matched && !after->is_matched) pair(*before, *after);
    }
  }

  std::array<std::vector<Likeness>, 2> sides_;
  std::vector<std::optional<LockId>> matches_;
};

}  // namespace

std::vector<std::optional<LockId>> match_locks(const Profile& before, const Profile& after) {
  return Matcher(before, after).match();
}

}  // namespace mutrace
