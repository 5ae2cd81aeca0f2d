#include "report/analysis/sections.hpp"

#include <algorithm>

#include "report/analysis/function_names.hpp"

namespace mutrace {

Sections::Sections(const Profile& profile, const Wrappers& wrappers, const Lock& lock)
    : profile_(profile) {
  const View takers = profile.is_attached ? View::waiters : View::holders;
  for (const Place& place : whole_stacks(profile, wrappers, lock, takers)) {
    for (std::size_t i = 0; i < place.frames.size(); ++i)
      (i == 0 ? takers_ : their_callers_).insert(identity_of(profile[place.frames[i]]));
  }
}

std::optional<std::size_t> Sections::taker_in(const Stack& frames) const {
  for (std::size_t i = frames.size(); i-- > 0;) {
    if (takers_.contains(identity_of(profile_[frames[i]]))) return i;
  }
  return std::nullopt;
}

std::optional<std::size_t> Sections::root_in(const Stack& frames) const {
  std::optional<std::size_t> root = taker_in(frames);
  for (std::size_t i = 0; !root && i < frames.size(); ++i) {
    if (their_callers_.contains(identity_of(profile_[frames[i]]))) root = i;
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
