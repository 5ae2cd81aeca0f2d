#pragma once

#include <set>
#include <string>

#include "report/analysis/places.hpp"

namespace mutrace {

/// Finds on a sample's stack the function in which the hold began.
class Sections {
 public:
  Sections(const Profile& profile, const Wrappers& wrappers, const Lock& lock);

  /// The position of that function's frame. One that has returned with the lock is on no stack, but
  /// one of its callers is. Empty if neither is there.
  [[nodiscard]] std::optional<std::size_t> root_in(const Stack& frames) const;

  /// From there on down, or from the outermost frame.
  [[nodiscard]] Stack calls_in(const Stack& frames) const;

  /// Without the calls below a function that is known to take the lock.
  [[nodiscard]] Stack from_taker_on(Stack frames) const;

 private:
  [[nodiscard]] std::optional<std::size_t> taker_in(const Stack& frames) const;

  const Profile& profile_;
  std::set<std::string> takers_;
  std::set<std::string> their_callers_;
};

}  // namespace mutrace
