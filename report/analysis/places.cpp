#include "report/analysis/places.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "report/analysis/function_names.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// Takes entries in falling order of waiting.
class PlaceList {
 public:
  explicit PlaceList(const Profile& profile) : profile_(profile) {}

  /// A stack that `is_whole` has no caller only if the function is where its thread starts.
  Place& add(const Stack& frames, bool is_whole, Nanoseconds wait, std::uint64_t count) {
    const std::string key =
        frames.empty() ? "" : profile_[frames[0]].file + " " + label_of(profile_[frames[0]]);
    const auto [known, is_new] = positions_.try_emplace(key, places_.size());
    Place& place = is_new ? places_.emplace_back() : places_[known->second];
    if (place.frames.size() < 2 && frames.size() > place.frames.size()) place.frames = frames;
    if (frames.size() > 1 || is_whole) place.under_any_caller += wait;
    if (frames.size() > 1 && profile_[frames[1]].function == profile_[place.frames[1]].function)
      place.under_caller += wait;
    place.wait += wait;
    place.count += count;
    return place;
  }

  std::vector<Place> ranked() && {
    std::ranges::stable_sort(places_, std::greater{}, &Place::wait);
    return std::move(places_);
  }

 private:
  const Profile& profile_;
  std::map<std::string, std::size_t> positions_;
  std::vector<Place> places_;
};

/// A bare call has no callers of its own, but shares those of a release in the same function.
void borrow_callers(const Profile& profile, Stack& acquired, const Stack& released) {
  if (acquired.empty()) return;
  const auto same = std::ranges::find(released, identity_of(profile[acquired.back()]),
                                      [&](FrameId frame) { return identity_of(profile[frame]); });
  if (same != released.end()) acquired.insert(acquired.end(), same + 1, released.end());
}

bool is_bare_call(const Profile& profile, const Stack& stack) {
  return std::ranges::count_if(stack, [&](FrameId id) { return profile[id].was_recorded(); }) == 1;
}

/// Works out from where each hold of one lock was taken.
class HolderStacks {
 public:
  HolderStacks(const Profile& profile, const Wrappers& wrappers, const Lock& lock)
      : profile_(profile), wrappers_(wrappers) {
    for (const Holder& holder : lock.holders) {
      const Stack acquired = wrappers.telling_frames(holder.acquired_at);
      const Stack released = wrappers.telling_frames(holder.stack);
      if (!acquired.empty() && !released.empty()) by_release_.try_emplace(released[0], acquired);
      note_calls(acquired);
    }
    for (const Waiter& waiter : lock.waiters) note_calls(wrappers.telling_frames(waiter.stack));
    note_calls(wrappers.telling_frames(lock.origin));
  }

  Stack frames_of(const Holder& holder) {
    Stack frames = wrappers_.telling_frames(holder.acquired_at);
    const Stack released = wrappers_.telling_frames(holder.stack);
    // Where a bare call is inside a wrapper, other holds with the same release show the real line.
    if (frames.empty() && !released.empty())
      frames = by_release_.try_emplace(released[0], released).first->second;
    if (frames.empty()) frames = wrappers_.best_frames(holder.acquired_at);
    borrow_callers(profile_, frames, released);
    // An unlock that is a tail call returns to where the locking function was called from.
    if (is_bare_call(profile_, frames) && !released.empty() &&
        calls_.contains({frames.back(), released[0]})) {
      frames.insert(frames.end(), released.begin(), released.end());
    }
    return frames;
  }

 private:
  void note_calls(const Stack& frames) {
    for (std::size_t i = 1; i < frames.size(); ++i) {
      if (profile_[frames[i]].address == profile_[frames[0]].address) continue;
      calls_.emplace(frames[i - 1], frames[i]);
      return;
    }
  }

  const Profile& profile_;
  const Wrappers& wrappers_;
  std::map<FrameId, Stack> by_release_;
  /// A locking function and its caller, as seen on whole stacks.
  std::set<std::pair<FrameId, FrameId>> calls_;
};

std::vector<Place> stacks_inside(const Profile& profile, const Wrappers& wrappers,
                                 const Lock& lock) {
  std::vector<Place> places;
  for (const Inside& inside : lock.inside) {
    const bool is_at_lock = inside.unplaced || inside.activity == Activity::lock;
    Stack frames =
        is_at_lock ? wrappers.best_frames(inside.stack) : wrappers.without_libraries(inside.stack);
    const std::optional<FrameId> callee =
        is_at_lock ? std::nullopt : library_call_in(profile, wrappers, inside.stack);
    if (callee) frames.insert(frames.begin(), *callee);
    places.push_back(
        {.frames = frames, .wait = inside.wait, .count = inside.wait.count(), .inside = &inside});
  }
  apportion(places, &Place::count, lock.wait_count());
  return places;
}

}  // namespace

std::optional<FrameId> library_call_in(const Profile& profile, const Wrappers& wrappers,
                                       StackId stack) {
  std::optional<FrameId> callee;
  for (const FrameId frame : profile[stack]) {
    if (!wrappers.is_library(frame)) break;
    if (!profile[frame].inlined && !profile[frame].function.empty()) callee = frame;
  }
  return callee;
}

std::vector<Place> holding_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock) {
  HolderStacks stacks(profile, wrappers, lock);
  PlaceList places(profile);
  for (const Holder& holder : lock.holders) {
    const Stack released = wrappers.telling_frames(holder.stack);
    Place& place =
        places.add(stacks.frames_of(holder), !is_bare_call(profile, profile[holder.acquired_at]),
                   holder.wait, holder.count);
    if (!place.through) place.through = wrappers.likely_wrapper_in(holder.acquired_at);
    if (!place.released && !released.empty()) place.released = released[0];
    const double weight = share_of(holder.wait, place.wait);
    place.mean_hold = scaled(place.mean_hold, 1 - weight) + scaled(holder.mean_hold, weight);
  }
  return std::move(places).ranked();
}

std::vector<Place> whole_stacks(const Profile& profile, const Wrappers& wrappers, const Lock& lock,
                                View view) {
  if (view == View::inside) return stacks_inside(profile, wrappers, lock);
  std::map<Stack, Place> by_stack;
  const auto add = [&](const Stack& frames, Nanoseconds wait, std::uint64_t count) {
    Place& place = by_stack.try_emplace(frames, Place{frames}).first->second;
    place.wait += wait;
    place.count += count;
  };
  if (view != View::holders) {
    for (const Waiter& waiter : lock.waiters)
      add(wrappers.best_frames(waiter.stack), waiter.wait, waiter.count);
  } else if (!lock.holders.empty()) {
    HolderStacks stacks(profile, wrappers, lock);
    for (const Holder& holder : lock.holders)
      add(stacks.frames_of(holder), holder.wait, holder.count);
  }
  std::vector<Place> places;
  places.reserve(by_stack.size());
  for (auto& [frames, place] : by_stack) places.push_back(std::move(place));
  if (view == View::holders) apportion(places, &Place::count, lock.wait_count());
  return places;
}

std::vector<Place> waiting_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock) {
  PlaceList places(profile);
  for (const Waiter& waiter : lock.waiters) {
    Place& place = places.add(wrappers.best_frames(waiter.stack), true, waiter.wait, waiter.count);
    if (!place.through) place.through = wrappers.likely_wrapper_in(waiter.stack);
  }
  return std::move(places).ranked();
}

}  // namespace mutrace
