#pragma once

// A lock's holders and waiters, gathered by the line that a person would look at.

#include <cstdint>
#include <optional>
#include <vector>

#include "report/analysis/wrappers.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

struct Place {
  /// The line first, then the callers on its heaviest path. Empty for waiting that has no place.
  Stack frames;
  /// A function that the line calls, and that was taken for a wrapper on weak evidence.
  std::optional<FrameId> through;
  Nanoseconds wait{};
  std::uint64_t count = 0;
  /// For holders: where most of the holds ended, and their mean length weighted by blame.
  std::optional<FrameId> released;
  Nanoseconds mean_hold{};
  /// The waiting under the first caller in `frames`, and under any that is known.
  Nanoseconds under_caller{};
  Nanoseconds under_any_caller{};
  /// In the view of that name.
  const Inside* inside = nullptr;
};

/// By the line that took the lock, most blamed first. That line is known even where the unlock is a
/// tail call, and the holder's own frame is missing from the stack at release.
std::vector<Place> holding_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock);

std::vector<Place> waiting_places(const Profile& profile, const Wrappers& wrappers,
                                  const Lock& lock);

/// The library's function that the program's innermost frame has called, unless that was inlined.
std::optional<FrameId> library_call_in(const Profile& profile, const Wrappers& wrappers,
                                       StackId stack);

/// In the order of the setting's choices.
enum class View { holders, waiters, sleepers, inside };

/// One entry for each distinct stack, or of `lock.inside`, for flame graphs. In each view they add
/// up to the lock's waiting and to its number of waits, which holders share in proportion to their
/// holds.
std::vector<Place> whole_stacks(const Profile& profile, const Wrappers& wrappers, const Lock& lock,
                                View view);

}  // namespace mutrace
