#include "report/judge/inside.hpp"

#include <algorithm>
#include <map>

#include "report/model/adding.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

/// One entry, with its calls from the function that took the lock on down.
struct Path {
  Stack calls;
  std::string callee;
  Nanoseconds wait;
  bool in_or_after = false;
  /// It ends in a call of which we do not know, or do not show, the function.
  bool ends_in_call = false;
};

using Paths = std::vector<Path>;

/// Splits the paths of one activity into parts.
class Splitter {
 public:
  Splitter(const Profile& profile, Nanoseconds whole, double least, InsidePart model,
           std::vector<InsidePart>& parts)
      : profile_(profile), whole_(whole), least_(least), model_(std::move(model)), parts_(parts) {}

  void split(const Paths& paths) {
    for (auto& [function, below] : by_call(paths, 0)) {
      if (function.empty()) add_part(below, 0, total_wait(below), false);
      if (!function.empty()) split(below, 1, true);
    }
  }

 private:
  /// Those that end there are under the empty name.
  [[nodiscard]] std::map<std::string, Paths> by_call(const Paths& paths, std::size_t depth) const {
    std::map<std::string, Paths> groups;
    for (const Path& path : paths) {
      const bool is_that_call = depth == path.calls.size() && depth > 0 && path.ends_in_call;
      groups[is_that_call                ? place_of(profile_[path.calls.back()])
             : depth < path.calls.size() ? identity_of(profile_[path.calls[depth]])
                                         : ""]
          .push_back(path);
    }
    return groups;
  }

  /// The paths agree in their first `depth` calls. Follows them down for as long as nearly all go
  /// the same way. The first fork tells which call to move; a later one matters in a large part
  /// only.
  void split(Paths paths, std::size_t depth, bool is_before_fork) {
    constexpr double kNearlyAll = 0.9;
    constexpr double kLarge = 0.4;
    constexpr double kLoneBranch = 0.25;
    const Nanoseconds total = total_wait(paths);
    std::vector<Paths> branches;
    Paths rest;
    for (;; ++depth) {
      branches.clear();
      rest.clear();
      for (auto& [function, below] : by_call(paths, depth)) {
        const bool is_branch =
            !function.empty() && (share_of(total_wait(below), whole_) >= least_ ||
                                  share_of(total_wait(below), total) >= kNearlyAll);
        add(is_branch ? branches.emplace_back() : rest, below);
      }
      if (branches.size() != 1 || share_of(total_wait(branches[0]), total) < kNearlyAll) break;
      paths = branches[0];
    }
    // Where some samples have only the call, those that go deeper would show it a second time.
    Nanoseconds only_called{};
    for (const Path& path : rest) only_called += path.in_or_after ? path.wait : Nanoseconds{};
    if (branches.size() == 1 && depth > 1 && share_of(only_called, total) > 1 - kNearlyAll)
      branches.clear();
    const bool forks =
        branches.size() > 1 ||
        (branches.size() == 1 && share_of(total_wait(branches[0]), total) >= kLoneBranch);
    if (!forks || (!is_before_fork && share_of(total, whole_) < kLarge))
      return add_part(paths, depth, total, false);
    Nanoseconds left = total;
    for (const Paths& branch : branches) {
      left -= total_wait(branch);
      split(branch, depth + 1, false);
    }
    if (left > Nanoseconds{}) add_part(rest.empty() ? paths : rest, depth, left, true);
  }

  void add_part(const Paths& paths, std::size_t depth, Nanoseconds waiting, bool is_rest) {
    InsidePart& part = parts_.emplace_back(model_);
    part.wait = waiting;
    part.is_rest = is_rest;
    const auto heaviest = [&](auto key_of) {
      std::map<std::string, std::pair<Nanoseconds, const Path*>> by_key;
      for (const Path& path : paths) {
        auto& [wait, example] = by_key[key_of(path)];
        wait += path.wait;
        if (example == nullptr || path.wait > example->wait) example = &path;
      }
      const auto weight_of = [](const auto& each) { return each.second.first; };
      const auto [wait, example] = std::ranges::max_element(by_key, {}, weight_of)->second;
      return std::pair(example, share_of(wait, total_wait(paths)));
    };
    constexpr double kMost = 0.6;
    if (const auto [path, share] = heaviest([](const Path& each) { return each.callee; });
        share > kMost)
      part.callee = path->callee;
    part.in_or_after = heaviest([](const Path& each) {
                         return each.in_or_after ? "after" : "";
                       }).first->in_or_after;
    depth = std::min(depth, paths[0].calls.size());
    if (depth == 0) return;
    const auto [path, share] =
        heaviest([&](const Path& each) { return place_of(profile_[each.calls[depth - 1]]); });
    part.frames.assign(path->calls.rend() - static_cast<std::ptrdiff_t>(depth), path->calls.rend());
    part.is_spread = share < 0.5;
  }

  const Profile& profile_;
  Nanoseconds whole_;
  double least_;
  InsidePart model_;
  std::vector<InsidePart>& parts_;
};

}  // namespace

double share_inside(const Lock& lock, const InsideTest& test) {
  Nanoseconds wait{};
  for (const Inside& inside : lock.inside) {
    if (test(inside)) wait += inside.wait;
  }
  return share_of(wait, lock.wait());
}

std::vector<InsidePart> parts_inside(const Profile& profile, const Lock& lock, double least,
                                     const InsideTest& test) {
  if (!lock.knows_inside()) return {};
  const Sections sections(profile, lock);
  std::map<std::pair<Activity, std::string>, Paths> by_activity;
  for (const Inside& inside : lock.inside) {
    if (test && !test(inside)) continue;
    Path path{{}, "", inside.wait, inside.in_or_after};
    if (!inside.unplaced) {
      path.calls = sections.calls_in(inside.activity == Activity::lock
                                         ? profile.best_frames(inside.stack)
                                         : profile.without_libraries(inside.stack));
      if (const std::optional<FrameId> callee = profile.library_call_in(inside.stack))
        path.callee = bare_name(profile[*callee].function);
      path.ends_in_call = inside.in_or_after && !path.calls.empty() &&
                          profile[path.calls.back()].symbol_offset != 0;
    }
    by_activity[{inside.activity, inside.detail}].push_back(std::move(path));
  }
  std::vector<InsidePart> parts;
  for (const auto& [key, paths] : by_activity)
    Splitter(profile, lock.wait(), least, {key.first, key.second}, parts).split(paths);
  std::ranges::stable_sort(parts, std::greater{}, &InsidePart::wait);
  return parts;
}

bool has_unseen_processes(const Profile& profile, const Lock& lock) {
  return !lock.kept_waiting.empty() ||
         (profile.processes == 1 && !lock.shared_id.empty() &&
          (lock.wait_for_processes() > Nanoseconds{} || !lock.knows_inside()));
}

std::optional<Fullness> fullness_of(const Profile& profile, const Lock& lock) {
  const double with_holder =
      share_inside(lock, [](const Inside& each) { return each.activity >= Activity::running; });
  // A process that is stuck does no work that could grow.
  const bool is_stuck = std::ranges::any_of(profile.open_holds, [&](const Pending& hold) {
    return &profile[hold.lock] == &lock && share_of(hold.length, profile.runtime) > 0.9;
  });
  if (lock.kind == Kind::once || is_stuck || has_unseen_processes(profile, lock) ||
      profile.verdict == Run::Verdict::hung || profile.sampling.stopped > Nanoseconds{} ||
      profile.runtime == Nanoseconds{} || (!lock.hold().is_known() && with_holder == 0))
    return std::nullopt;
  // Only the holds that were sampled are known.
  const Time held = lock.hold().is_known()
                        ? lock.timed(lock.exclusive_hold.total)
                        : Time(scaled(lock.wall, with_holder), Certainty::at_least);
  const Nanoseconds mean = held / std::max<std::uint64_t>(lock.instances, 1);
  Time fullest(mean, lock.instances > 1 ? Certainty::at_least : held.certainty);
  for (const Lock::Member& member : lock.members) {
    if (member.held > fullest) fullest = estimated(member.held);
  }
  // An instance is held, or on its way to the next holder, while a thread waits for it.
  if (const auto hottest = lock.hottest(); hottest && hottest->held == Nanoseconds{}) {
    const Nanoseconds awaited = less(lock.wall, less(lock.wait(), hottest->wait));
    fullest.length() =
        std::max(fullest.length(), std::min(held.length(), scaled(awaited, with_holder)));
  }
  Fullness fullness{{std::min(1.0, share_of(fullest, profile.runtime)), fullest.certainty}};
  // A semaphore may let in several. More CPUs would shorten the holds that had to wait for one.
  const double without_cpu = share_inside(
      lock, [](const Inside& each) { return each.state() == Inside::State::preempted; });
  const double needed = fullness.held * (1 - (with_holder > 0 ? without_cpu / with_holder : 0));
  if (lock.kind != Kind::semaphore_lock && needed > 0.1) fullness.headroom = 1 / needed;
  return fullness;
}

}  // namespace mutrace
