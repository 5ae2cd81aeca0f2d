#pragma once

// The figures of a window are those at its end, less those at its start. The recorder knows nothing
// of this, so any number of windows may be open on one process.

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "preload/arena/layout.hpp"

namespace mutrace {

/// An arena's running totals at one moment, in its own terms.
struct Counters {
  struct Sum {
    std::uint64_t count = 0;
    Ticks total{};
    Ticks longest{};

    void add(const Sum& other) {
      *this = {count + other.count, total + other.total, std::max(longest, other.longest)};
    }
  };
  using Sums = std::map<layout::Sum::Key, Sum>;

  struct Site {
    std::uint64_t acquisitions = 0;
    std::uint64_t owner_changes = 0;
  };

  struct Life {
    std::int32_t tid = 0;
    std::string name;
    std::uint64_t instances = 1;
    Ticks length{};
    Ticks waited{};
    std::uint64_t waits = 0;
  };

  struct Wall {
    Ticks own{};
    Ticks family{};
  };

  struct Open {
    /// The sum that it will go to, but for the bucket.
    layout::Sum::Key key;
    /// Where the lock was taken, by this hold or by the one that this wait is behind.
    layout::Ref<layout::Stack> acquired_at;
  };

  /// Zero if nothing has been read yet.
  Ticks at{};
  Sums sums;
  std::unordered_map<std::uint32_t, Site> sites;
  /// The whole process's is under the null Ref.
  std::map<layout::Ref<layout::Group>, Wall> walls;
  /// By serial; those not listed are under 0.
  std::map<std::uint64_t, Life> threads;
  /// The waits and holds under way, by thread, lock and start.
  std::map<std::tuple<std::uint64_t, std::uint64_t, Ticks>, Open> open;
};

/// What was added to the sums between two moments. A wait or hold that began before the first
/// counts from there on. The longest of a sum is its mean, unless it set a record.
Counters::Sums sums_between(const Counters& earlier, const Counters& later);

}  // namespace mutrace
