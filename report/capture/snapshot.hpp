#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "report/capture/nestings.hpp"
#include "report/capture/reading.hpp"
#include "report/model/loaded_module.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// What was counted together, and what is known of it until its code has been named.
struct Group : Part {
  /// A sum of layout::measure::Inside.
  struct Look {
    StackId stack;
    layout::measure::Inside what;
    std::uint64_t count;
    Nanoseconds wait;
  };
  template <typename T>
  using ByStacks = std::map<std::pair<StackId, StackId>, T>;

  /// Where the lock lies, if the group is one static lock.
  layout::Frame place{};
  layout::Frame first_member{};
  /// The id of the group for the other locks of the same origin, and whether this is one that took
  /// in static ones too.
  std::optional<std::uint32_t> parent;
  bool overflowed = false;
  layout::Futex seen_as{};
  layout::Blocked blocked{};
  bool has_unseen_holds = false;
  /// The wall time of this group and those whose parent it is.
  Nanoseconds family_wall{};
  /// The waiting that is missing from the wall times.
  Nanoseconds unlogged{};
  /// By stack at acquisition and at release; `count` holds, and the waiting that they caused.
  ByStacks<Histogram::Bin> blame;
  /// The same with the holds of other processes, until it is known which of the two counts.
  ByStacks<Histogram::Bin> blame_across;
  /// The waiting of open waits, by the stack at which their lock was acquired.
  boost::container::flat_map<StackId, Nanoseconds> open_blame;
  boost::container::flat_map<StackId, Histogram::Bin> holds_from;
  std::vector<Look> looks;

  // For sleep. The measures of the same names say what these are.
  ByStacks<Nanoseconds> passed_on;
  std::uint64_t releases = 0;
  std::uint64_t odd_sleeps = 0;
  /// Of the members that were slept on, which `instances` do not count.
  boost::container::small_vector<std::uint64_t, 1> slept_on;
  /// By address. It is only on its way to `members`.
  boost::container::flat_map<std::uint64_t, Nanoseconds> member_holds;

  static void fields(auto&& io, auto&... group) {
    Part::fields(io, group...);
    io({"overflowed", kAdds}, group.overflowed...);
    io({"blame", kAdds}, group.blame...);
    io({"open_blame", kAdds}, group.open_blame...);
    io({"holds_from", kAdds}, group.holds_from...);
    io({"looks", kAdds}, group.looks...);
    io({"passed_on", kAdds}, group.passed_on...);
    io({"slept_on", kAdds}, group.slept_on...);
  }
};

/// An arena's figures, summed over threads, before anything has a name. A LockId is a position in
/// `rows`, and a StackId one in `addresses`.
struct Snapshot : Run {
  std::vector<Group> rows;
  std::vector<std::vector<layout::Frame>> addresses{{}};
  std::vector<SeenNesting> nestings;
  LoadedModules loaded;
  /// Those of the rows' members that are static, by address.
  std::map<std::uint64_t, layout::Frame> static_members;
  /// Where the process started, for relative paths.
  std::string directory;

  [[nodiscard]] const std::vector<layout::Frame>& at(StackId id) const {
    return addresses[position(id)];
  }
  void add_member(Row& row, layout::Frame place, Nanoseconds wait, std::uint64_t count) {
    row.members.push_back({"", place.address(), wait, count});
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

/// Empty unless the first of `mappings` that has the address is shared.
std::string shared_id_of(std::uint64_t address, std::span<const layout::SharedMemory> mappings);

LoadedModules read_modules(ArenaView& arena);

}  // namespace mutrace
