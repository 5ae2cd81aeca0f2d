#pragma once

// A lock's holders and waiters, gathered by the line that a person would look at.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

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
  /// For each of `frames`, the waiting that came through all up to that one. The first has all
  /// whose callers are known.
  std::vector<Nanoseconds> under;
  /// In the view of that name.
  const Inside* inside = nullptr;
  /// The part of `wait` that `mean_hold` goes by.
  Nanoseconds timed{};
};

/// By the line that took the lock, most blamed first. That line is known even where the unlock is a
/// tail call, and the holder's own frame is missing from the stack at release.
std::vector<Place> holding_places(const Code& code, const Lock& lock);

/// The same for other holds or wakes, such as those that other processes waited for.
std::vector<Place> holding_places(const Code& code, const std::vector<Holder>& holders);

std::vector<Place> waiting_places(const Code& code, const Row& lock);

/// The positions in its frames at which a tenth or more goes other ways, and the share that is
/// left.
std::map<std::size_t, double> shares_of_callers(const Place& place);

/// The interpreter or virtual machine that has its main holder's line, or else its main waiter's.
std::string_view runtime_that_takes(const Code& code, const Lock& lock);

/// The same, or else the one that has the whole critical section, so that no function of the
/// program's can move anything out of it.
std::string_view runtime_that_holds(const Code& code, const Lock& lock);

/// Their `wait` is the CPU time in their lock calls.
std::vector<Place> calling_places(const Code& code, const Lock& lock);

/// In the order of the setting's choices.
enum class View { holders, waiters, sleepers, inside };

/// One entry for each distinct stack, or of `lock.inside`, for flame graphs. In each view they add
/// up to the lock's waiting and to its number of waits, which holders share in proportion to their
/// holds.
std::vector<Place> whole_stacks(const Code& code, const Lock& lock, View view);
std::vector<Place> waiting_stacks(const Code& code, const Row& row);

/// Finds on a sample's stack the function in which the hold began.
class Sections {
 public:
  /// Seen from outside, holders show no line that takes the lock, but `waiters` do.
  Sections(const Code& code, const Lock& lock, View takers);
  Sections(const auto& profile, const Lock& lock)
      : Sections(profile, lock, profile.knows_lock_calls() ? View::holders : View::waiters) {}

  /// The position of that function's frame. One that has returned with the lock is on no stack, but
  /// one of its callers is. Empty if neither is there.
  [[nodiscard]] std::optional<std::size_t> root_in(const Stack& frames) const;
  /// From there on down, or from the outermost frame.
  [[nodiscard]] Stack calls_in(const Stack& frames) const;
  /// Without the calls below a function that is known to take the lock.
  [[nodiscard]] Stack from_taker_on(Stack frames) const;

 private:
  [[nodiscard]] std::optional<std::size_t> taker_in(const Stack& frames) const;

  const Code& code_;
  std::set<std::string> takers_;
  std::set<std::string> their_callers_;
};

}  // namespace mutrace
