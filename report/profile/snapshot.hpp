#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "preload/arena/layout.hpp"
#include "report/profile/counters.hpp"
#include "report/profile/profile.hpp"

namespace mutrace {

/// A module as the process saw it.
struct LoadedModule {
  std::string path;
  std::uint64_t bias = 0;
  std::vector<std::uint8_t> build_id;
  layout::FileVersion file{};
  bool is_program = false;
};

/// An arena's figures, summed over threads, before anything has a name.
struct Snapshot {
  /// What is known of one of `profile.locks` beyond the data model.
  struct Group {
    /// Where the lock lies, if the entry is one static lock.
    layout::Frame place{};
    layout::Frame first_member{};
    layout::Frame hottest_member{};
    /// The entry for the other locks of the same origin, and whether it took in static ones too.
    std::optional<LockId> parent;
    bool overflowed = false;
    /// The wall time of this entry and those whose parent it is.
    Nanoseconds family_wall{};
    /// By stack at acquisition and at release; `count` holds, and the waiting that they caused.
    std::map<std::pair<StackId, StackId>, Histogram::Bin> blame;
    /// The waiting of open waits, by the stack at which their lock was acquired.
    std::map<StackId, Nanoseconds> open_blame;
    std::map<StackId, Histogram::Bin> holds_from;
  };

  /// One lock for each of the recorder's groups, without names or holders. Its stacks are empty.
  Profile profile;
  std::vector<Group> groups;
  /// The addresses behind `profile.stacks`.
  std::vector<std::vector<layout::Frame>> stacks{{}};
  std::map<std::uint32_t, LoadedModule> modules;
  /// Where the process started, for relative paths.
  std::string directory;

  [[nodiscard]] const std::vector<layout::Frame>& addresses(StackId id) const {
    return stacks[position(id)];
  }
};

/// The moment that a snapshot describes.
struct Moment {
  /// When the program ended, or now.
  Ticks end;
  /// Any reading well after the start, to measure the length of a tick against.
  ClockReading clock;
};

/// Never fails: what is damaged is skipped, and counted in the profile's losses.
///
/// With `window`, the figures are those since it was last passed here.
Snapshot take_snapshot(std::span<const std::byte> arena, Moment moment, Counters* window = nullptr);

std::map<std::uint32_t, LoadedModule> read_modules(std::span<const std::byte> arena);

}  // namespace mutrace
