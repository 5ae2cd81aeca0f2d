#include "report/analysis/places.hpp"

#include <algorithm>
#include <map>
#include <string>

#include "report/analysis/function_names.hpp"

namespace mutrace {
namespace {

/// Takes entries in falling order of waiting.
class PlaceList {
 public:
  explicit PlaceList(const Profile& profile) : profile_(profile) {}

  Place& add(const Stack& frames, Nanoseconds wait, std::uint64_t count) {
    const std::string key =
        frames.empty() ? "" : profile_[frames[0]].file + " " + label_of(profile_[frames[0]]);
    const auto [known, is_new] = positions_.try_emplace(key, places_.size());
    Place& place = is_new ? places_.emplace_back() : places_[known->second];
    if (place.frames.size() < 2 && frames.size() > place.frames.size()) place.frames = frames;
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
  if (acquired.empty() || profile[acquired.back()].function.empty()) return;
  const auto same = std::ranges::find(released, profile[acquired.back()].function,
                                      [&](FrameId frame) { return profile[frame].function; });
  if (same != released.end()) acquired.insert(acquired.end(), same + 1, released.end());
}

}  // namespace

std::vector<Place> holding_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock) {
  // Where a bare call is inside a wrapper, other holds with the same release show the real line.
  std::map<FrameId, Stack> acquired_by_release;
  for (const Holder& holder : lock.holders) {
    const Stack acquired = wrappers.telling_frames(holder.acquired_at);
    const Stack released = wrappers.telling_frames(holder.stack);
    if (!acquired.empty() && !released.empty())
      acquired_by_release.try_emplace(released[0], acquired);
  }

  PlaceList places(profile);
  for (const Holder& holder : lock.holders) {
    Stack frames = wrappers.telling_frames(holder.acquired_at);
    const Stack released = wrappers.telling_frames(holder.stack);
    if (frames.empty() && !released.empty()) {
      frames = acquired_by_release.try_emplace(released[0], released).first->second;
    }
    if (frames.empty()) frames = wrappers.best_frames(holder.acquired_at);
    borrow_callers(profile, frames, released);

    Place& place = places.add(frames, holder.wait, holder.count);
    if (!place.through) place.through = wrappers.likely_wrapper_in(holder.acquired_at);
    if (!place.released && !released.empty()) place.released = released[0];
    const double weight = share_of(holder.wait, place.wait);
    place.mean_hold = scaled(place.mean_hold, 1 - weight) + scaled(holder.mean_hold, weight);
  }
  return std::move(places).ranked();
}

std::vector<Place> waiting_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock) {
  PlaceList places(profile);
  for (const Waiter& waiter : lock.waiters) {
    Place& place = places.add(wrappers.best_frames(waiter.stack), waiter.wait, waiter.count);
    if (!place.through) place.through = wrappers.likely_wrapper_in(waiter.stack);
  }
  return std::move(places).ranked();
}

}  // namespace mutrace
