#include "report/analysis/inside.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/function_names.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// One entry, with its calls from the function that took the lock on down.
struct Path {
  Stack calls;
  std::string callee;
  Nanoseconds wait;
};

/// A frame without a name is known only by its address.
std::string identity_of(const Frame& frame) {
  return frame.function.empty() ? place_of(frame) : frame.function;
}

/// Finds on a stack the function in which the hold began.
class Sections {
 public:
  Sections(const Profile& profile, const Wrappers& wrappers, const Lock& lock) : profile_(profile) {
    for (const Place& place : whole_stacks(profile, wrappers, lock, View::holders)) {
      for (std::size_t i = 0; i < place.frames.size(); ++i) {
        if (const std::string& function = profile[place.frames[i]].function; !function.empty())
          (i == 0 ? takers_ : their_callers_).insert(function);
      }
    }
  }

  /// A function that has returned with the lock is on no stack, but one of its callers is.
  [[nodiscard]] Stack calls_in(const Stack& frames) const {
    const auto is_among = [this](const std::set<std::string>& functions) {
      return [&, this](FrameId frame) { return functions.contains(profile_[frame].function); };
    };
    auto root = std::find_if(frames.rbegin(), frames.rend(), is_among(takers_));
    if (root == frames.rend()) {
      const auto caller = std::ranges::find_if(frames, is_among(their_callers_));
      root = caller != frames.end() ? std::make_reverse_iterator(caller + 1) : frames.rbegin();
    }
    return {root, frames.rend()};
  }

 private:
  const Profile& profile_;
  std::set<std::string> takers_;
  std::set<std::string> their_callers_;
};

/// Splits the paths of one activity into parts.
class Splitter {
 public:
  Splitter(const Profile& profile, Nanoseconds least, InsidePart model,
           std::vector<InsidePart>& parts)
      : profile_(profile), least_(least), model_(std::move(model)), parts_(parts) {}

  /// The paths agree in their first `depth` calls. Returns those that are in no part yet.
  std::vector<Path> split(std::vector<Path> paths, std::size_t depth) {
    const std::size_t parts_before = parts_.size();
    std::map<std::string, std::vector<Path>> by_call;
    std::vector<Path> rest;
    for (Path& path : paths) {
      (depth < path.calls.size() ? by_call[identity_of(profile_[path.calls[depth]])] : rest)
          .push_back(std::move(path));
    }
    for (auto& [function, below] : by_call)
      add(rest,
          depth == 0 || total_wait(below) >= least_ ? split(std::move(below), depth + 1) : below);
    if (rest.empty() || (depth > 1 && total_wait(rest) < least_)) return rest;
    add_part(rest, depth, parts_.size() > parts_before);
    return {};
  }

 private:
  void add_part(const std::vector<Path>& paths, std::size_t depth, bool is_rest) {
    InsidePart& part = parts_.emplace_back(model_);
    part.wait = total_wait(paths);
    part.is_rest = is_rest && depth > 0;
    const auto heaviest = [&](auto key_of) {
      std::map<std::string, std::pair<Nanoseconds, const Path*>> by_key;
      for (const Path& path : paths) {
        auto& [wait, example] = by_key[key_of(path)];
        wait += path.wait;
        if (example == nullptr || path.wait > example->wait) example = &path;
      }
      const auto weight_of = [](const auto& each) { return each.second.first; };
      const auto [wait, example] = std::ranges::max_element(by_key, {}, weight_of)->second;
      return std::pair(example, share_of(wait, part.wait));
    };
    constexpr double kMost = 0.6;
    if (const auto [path, share] = heaviest([](const Path& each) { return each.callee; });
        share > kMost)
      part.callee = path->callee;
    if (depth == 0) return;
    const auto [path, share] =
        heaviest([&](const Path& each) { return place_of(profile_[each.calls[depth - 1]]); });
    part.frames.assign(path->calls.rend() - static_cast<std::ptrdiff_t>(depth), path->calls.rend());
    part.is_spread = share < 0.5;
  }

  const Profile& profile_;
  Nanoseconds least_;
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

bool knows_inside(const Lock& lock) {
  return share_inside(lock,
                      [](const Inside& each) { return each.activity != Activity::unsampled; }) > 0;
}

std::vector<InsidePart> parts_inside(const Profile& profile, const Wrappers& wrappers,
                                     const Lock& lock, double least, const InsideTest& test) {
  if (!knows_inside(lock)) return {};
  const Sections sections(profile, wrappers, lock);
  std::map<std::pair<Activity, std::string>, std::vector<Path>> by_activity;
  for (const Inside& inside : lock.inside) {
    if (test && !test(inside)) continue;
    Path path{{}, "", inside.wait};
    if (!inside.unplaced) {
      path.calls = sections.calls_in(inside.activity == Activity::lock
                                         ? wrappers.best_frames(inside.stack)
                                         : wrappers.without_libraries(inside.stack));
      if (const std::optional<FrameId> callee = library_call_in(profile, wrappers, inside.stack))
        path.callee = bare_name(profile[*callee].function);
    }
    by_activity[{inside.activity, inside.detail}].push_back(std::move(path));
  }
  std::vector<InsidePart> parts;
  for (auto& [key, paths] : by_activity)
    Splitter(profile, scaled(lock.wait(), least), {key.first, key.second}, parts)
        .split(std::move(paths), 0);
  std::ranges::stable_sort(parts, std::greater{}, &InsidePart::wait);
  return parts;
}

std::optional<Fullness> fullness_of(const Profile& profile, const Lock& lock) {
  const double with_holder =
      share_inside(lock, [](const Inside& each) { return each.activity >= Activity::running; });
  if (lock.kind == Kind::once || profile.runtime == Nanoseconds{} ||
      (lock.hold_unknown && with_holder == 0))
    return std::nullopt;
  const Nanoseconds held = lock.hold_unknown ? scaled(lock.wall, with_holder) : lock.exclusive.hold;
  Fullness fullness{
      std::min(1.0, share_of(held / std::max<std::uint64_t>(lock.instances, 1), profile.runtime)),
      lock.hold_unknown};
  // A semaphore may let in several. More CPUs would shorten the holds that had to wait for one.
  const double without_cpu = share_inside(
      lock, [](const Inside& each) { return each.state() == Inside::State::preempted; });
  const double needed = fullness.held * (1 - (with_holder > 0 ? without_cpu / with_holder : 0));
  if (lock.instances <= 1 && lock.kind != Kind::semaphore_lock && needed > 0.1)
    fullness.headroom = 1 / needed;
  return fullness;
}

}  // namespace mutrace
