#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "report/capture/reading.hpp"
#include "report/model/loaded_module.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// An arena's figures, summed over threads, before anything has a name.
struct Snapshot {
  /// A sum of layout::measure::Inside.
  struct Sample {
    StackId stack;
    layout::measure::Inside what;
    std::uint64_t count;
    Nanoseconds wait;
  };

  /// What is known of one of `profile.locks` beyond the data model.
  struct Group {
    /// Where the lock lies, if the entry is one static lock.
    layout::Frame place{};
    layout::Frame first_member{};
    /// The entry for the other locks of the same origin, and whether it took in static ones too.
    std::optional<LockId> parent;
    bool overflowed = false;
    /// The wall time of this entry and those whose parent it is.
    Nanoseconds family_wall{};
    /// The waiting that is missing from the wall times.
    Nanoseconds unlogged{};
    /// By stack at acquisition and at release; `count` holds, and the waiting that they caused.
    std::map<std::pair<StackId, StackId>, Histogram::Bin> blame;
    /// The waiting of open waits, by the stack at which their lock was acquired.
    std::map<StackId, Nanoseconds> open_blame;
    std::map<StackId, Histogram::Bin> holds_from;
    std::vector<Sample> inside;
    /// The recorder's groups that it stands for.
    std::vector<Reading::GroupRef> refs;

    // For sleep. The measures of the same names say what these are.
    std::map<std::pair<StackId, StackId>, Nanoseconds> passed_on;
    std::uint64_t releases = 0;
    std::uint64_t odd_sleeps = 0;
    /// Of the members that were slept on, which the lock's `instances` do not count.
    std::vector<std::uint64_t> addresses;
    layout::Futex seen_as{};
    bool has_unseen_holds = false;
  };

  /// One lock for each of the recorder's groups, without names or holders. Its stacks are empty.
  Profile profile;
  std::vector<Group> groups;
  /// The addresses behind `profile.stacks`.
  std::vector<std::vector<layout::Frame>> stacks{{}};
  LoadedModules modules;
  /// Those of the locks' members that are static, by address.
  std::map<std::uint64_t, layout::Frame> static_members;
  /// Where the process started, for relative paths.
  std::string directory;

  [[nodiscard]] const std::vector<layout::Frame>& addresses(StackId id) const {
    return stacks[position(id)];
  }
  void add_member(Lock& lock, layout::Frame place, Nanoseconds wait, std::uint64_t waits) {
    lock.members.push_back({"", place.address(), wait, waits});
    if (place.module() != 0) static_members[place.address()] = place;
  }
};

/// The moment that a snapshot describes.
struct Moment {
  /// When the program ended, or now.
  Ticks end;
  /// Any reading well after the start, to measure the length of a tick against.
  Sighting seen;
};

/// Never fails: what is damaged is skipped, and counted in the profile's losses.
///
/// With `latest`, the figures are those since it was last passed here.
Snapshot take_snapshot(std::span<const std::byte> bytes, Moment moment, Reading* latest = nullptr);

LoadedModules read_modules(ArenaView& arena);

}  // namespace mutrace
