#include "report/names/places.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "report/model/adding.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

/// Takes entries in falling order of waiting.
class PlaceList {
 public:
  explicit PlaceList(const Code& code) : code_(code) {}

  /// A stack that `is_whole` has no caller only if the function is where its thread starts.
  Place& add(const Stack& frames, bool is_whole, Nanoseconds wait, std::uint64_t count) {
    const std::string key =
        frames.empty() ? "" : code_[frames[0]].file + " " + line_of(code_, frames);
    const auto [known, is_new] = positions_.try_emplace(key, places_.size());
    Place& place = is_new ? places_.emplace_back() : places_[known->second];
    if (place.frames.size() < 2 && frames.size() > place.frames.size()) place.frames = frames;
    place.under.resize(place.frames.size());
    const std::size_t known_depth =
        frames.size() > 1 || is_whole ? std::min(frames.size(), place.frames.size()) : 0;
    for (std::size_t i = 0;
         i < known_depth && identity_of(code_[frames[i]]) == identity_of(code_[place.frames[i]]);
         ++i)
      place.under[i] += wait;
    place.wait += wait;
    place.count += count;
    return place;
  }

  std::vector<Place> ranked() && {
    std::ranges::stable_sort(places_, std::greater{}, &Place::wait);
    return std::move(places_);
  }

 private:
  const Code& code_;
  std::map<std::string, std::size_t> positions_;
  std::vector<Place> places_;
};

/// A bare call has no callers of its own, but shares those of a release in the same function.
void borrow_callers(const Code& code, Stack& acquired, const Stack& released) {
  if (acquired.empty()) return;
  const auto same = std::ranges::find(released, identity_of(code[acquired.back()]),
                                      [&](FrameId frame) { return identity_of(code[frame]); });
  if (same != released.end()) acquired.insert(acquired.end(), same + 1, released.end());
}

bool is_bare_call(const Code& code, const Stack& stack) {
  return std::ranges::count_if(stack, [&](FrameId id) { return code[id].was_recorded(); }) == 1;
}

/// Works out from where each hold of one lock was taken.
class HolderStacks {
 public:
  HolderStacks(const Code& code, const Lock& lock) : code_(code) {
    for (const Holder& holder : lock.holders) {
      const Stack acquired = code.telling_frames(holder.acquired_at);
      const Stack released = code.telling_frames(holder.stack);
      if (!acquired.empty() && !released.empty()) by_release_.try_emplace(released[0], acquired);
      note_calls(acquired);
    }
    for (const Waiter& waiter : lock.waiters) note_calls(code.telling_frames(waiter.stack));
    note_calls(code.telling_frames(lock.origin));
  }

  Stack frames_of(const Holder& holder) {
    Stack frames = code_.telling_frames(holder.acquired_at);
    const Stack released = code_.telling_frames(holder.stack);
    // Where a bare call is inside a wrapper, other holds with the same release show the real line.
    if (frames.empty() && !released.empty())
      frames = by_release_.try_emplace(released[0], released).first->second;
    if (frames.empty()) frames = code_.best_frames(holder.acquired_at);
    borrow_callers(code_, frames, released);
    // An unlock that is a tail call returns to where the locking function was called from.
    if (is_bare_call(code_, frames) && !released.empty() &&
        calls_.contains({frames.back(), released[0]})) {
      frames.insert(frames.end(), released.begin(), released.end());
    }
    return frames;
  }

 private:
  void note_calls(const Stack& frames) {
    for (std::size_t i = 1; i < frames.size(); ++i) {
      if (code_[frames[i]].address == code_[frames[0]].address) continue;
      calls_.emplace(frames[i - 1], frames[i]);
      return;
    }
  }

  const Code& code_;
  std::map<FrameId, Stack> by_release_;
  /// A locking function and its caller, as seen on whole stacks.
  std::set<std::pair<FrameId, FrameId>> calls_;
};

std::vector<Place> stacks_inside(const Code& code, const Lock& lock) {
  std::vector<Place> places;
  for (const Inside& inside : lock.inside) {
    const bool is_at_lock = inside.unplaced || inside.activity == Activity::lock;
    Stack frames =
        is_at_lock ? code.best_frames(inside.stack) : code.without_libraries(inside.stack);
    const std::optional<FrameId> callee =
        is_at_lock ? std::nullopt : code.library_call_in(inside.stack);
    if (callee) frames.insert(frames.begin(), *callee);
    places.push_back(
        {.frames = frames, .wait = inside.wait, .count = inside.wait.count(), .inside = &inside});
  }
  return places;
}

std::vector<Place> by_stack(const auto& entries, const auto& frames_of) {
  std::map<Stack, Place> sums;
  for (const auto& entry : entries) {
    const Stack frames = frames_of(entry);
    Place& place = sums.try_emplace(frames, Place{frames}).first->second;
    place.wait += entry.wait;
    place.count += entry.count;
  }
  std::vector<Place> places;
  places.reserve(sums.size());
  for (auto& [frames, place] : sums) places.push_back(std::move(place));
  return places;
}

}  // namespace

std::vector<Place> holding_places(const Code& code, const Lock& lock) {
  HolderStacks stacks(code, lock);
  PlaceList places(code);
  for (const Holder& holder : lock.holders) {
    const Stack released = code.telling_frames(holder.stack);
    const bool is_bare = is_bare_call(code, code[holder.acquired_at]);
    Place& place = places.add(stacks.frames_of(holder), !is_bare, holder.wait, holder.count);
    if (!place.through) place.through = code.likely_wrapper_in(holder.acquired_at);
    if (!place.released && !released.empty()) place.released = released[0];
    // All of a script's functions take it with one call in the runtime, and that has their mean.
    if (is_bare && !place.frames.empty() && code[place.frames[0]].is_script()) continue;
    const double weight = share_of(holder.wait, place.timed += holder.wait);
    place.mean_hold = scaled(place.mean_hold, 1 - weight) + scaled(holder.mean_hold, weight);
  }
  return std::move(places).ranked();
}

std::vector<Place> holding_places(const Code& code, const std::vector<Holder>& holders) {
  Lock holds;
  holds.holders = holders;
  return holding_places(code, holds);
}

std::vector<Place> waiting_stacks(const Code& code, const Row& row) {
  return by_stack(row.waiters,
                  [&](const Waiter& waiter) { return code.best_frames(waiter.stack); });
}

std::vector<Place> whole_stacks(const Code& code, const Lock& lock, View view) {
  if (view == View::waiters) return waiting_stacks(code, lock);
  HolderStacks stacks(code, lock);
  std::vector<Place> places =
      view == View::inside
          ? stacks_inside(code, lock)
          : by_stack(lock.holders, [&](const Holder& holder) { return stacks.frames_of(holder); });
  apportion(places, &Place::count, lock.wait_count());
  return places;
}

std::vector<Place> waiting_places(const Code& code, const Row& lock) {
  PlaceList places(code);
  for (const Waiter& waiter : lock.waiters) {
    Place& place = places.add(code.best_frames(waiter.stack), true, waiter.wait, waiter.count);
    if (!place.through) place.through = code.likely_wrapper_in(waiter.stack);
  }
  return std::move(places).ranked();
}

std::map<std::size_t, double> shares_of_callers(const Place& place) {
  constexpr double kNearlyAll = 0.9;
  std::map<std::size_t, double> shares;
  double latest = 1;
  for (std::size_t i = 1; i < place.under.size(); ++i) {
    const double share = share_of(place.under[i], place.under[0]);
    if (share > 0 && share < kNearlyAll * latest) shares[i] = latest = share;
  }
  return shares;
}

std::string_view runtime_that_takes(const Code& code, const Lock& lock) {
  for (const auto& places : {holding_places(code, lock), waiting_places(code, lock)}) {
    if (!places.empty() && !places[0].frames.empty()) return runtime_of(code[places[0].frames[0]]);
  }
  return {};
}

std::string_view runtime_that_holds(const Code& code, const Lock& lock) {
  const std::string_view runtime = runtime_that_takes(code, lock);
  const bool is_the_languages =
      lock.kind == Kind::semaphore_lock ||
      (lock.kind == Kind::condition_lock && lock.implementation != implementation::kGil);
  if (!runtime.empty() || is_the_languages || lock.waiters.empty()) return runtime;
  for (const FrameId id : code[lock.waiters[0].stack]) {
    if (code[id].role == Frame::Role::program) return runtime_of(code[id]);
  }
  return {};
}

std::vector<Place> calling_places(const Code& code, const Lock& lock) {
  Row calls;
  for (const Caller& caller : lock.callers)
    calls.waiters.push_back({caller.stack, caller.count, caller.cpu});
  return waiting_places(code, calls);
}

Sections::Sections(const Code& code, const Lock& lock, View takers) : code_(code) {
  for (const Place& place : whole_stacks(code, lock, takers)) {
    for (std::size_t i = 0; i < place.frames.size(); ++i)
      (i == 0 ? takers_ : their_callers_).insert(identity_of(code[place.frames[i]]));
  }
}

std::optional<std::size_t> Sections::taker_in(const Stack& frames) const {
  for (std::size_t i = frames.size(); i-- > 0;) {
    if (takers_.contains(identity_of(code_[frames[i]]))) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> Sections::root_in(const Stack& frames) const {
  std::optional<std::size_t> root = taker_in(frames);
  for (std::size_t i = 0; !root && i < frames.size(); ++i) {
    if (their_callers_.contains(identity_of(code_[frames[i]]))) root = i;
  }
  return root;
}

Stack Sections::calls_in(const Stack& frames) const {
  const std::optional<std::size_t> root = root_in(frames);
  return {root ? frames.rend() - static_cast<std::ptrdiff_t>(*root + 1) : frames.rbegin(),
          frames.rend()};
}

Stack Sections::from_taker_on(Stack frames) const {
  frames.erase(frames.begin(),
               frames.begin() + static_cast<std::ptrdiff_t>(taker_in(frames).value_or(0)));
  return frames;
}

}  // namespace mutrace
