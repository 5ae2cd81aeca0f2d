#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "report/capture/thinning.hpp"

namespace mutrace {

/// An arena's figures in its own terms, summed over threads. Each group that it refers to is sound.
struct Reading {
  using GroupRef = layout::Ref<layout::Group>;

  struct Sum {
    std::uint64_t count = 0;
    Ticks total{};
    Ticks longest{};

    void add(const Sum& other) {
      *this = {count + other.count, total + other.total, std::max(longest, other.longest)};
    }
  };
  using Sums = std::map<layout::Sum::Key, Sum>;

  /// Of one call.
  struct Site {
    std::uint64_t acquisitions = 0;
    std::uint64_t owner_changes = 0;
    bool skips_holds = false;
    /// The threads that have made it often.
    std::uint64_t users = 0;
  };
  struct Group {
    /// Its wall times include the waits below.
    layout::Group record;
    /// One, or none.
    std::vector<layout::Series> series;
    /// The waits that are not in the series yet.
    std::vector<layout::WaitLog::Entry> unmerged;
    /// For a row of Thinning's: how many groups it has.
    std::uint64_t folded = 0;
  };

  struct Life {
    std::int32_t tid = 0;
    std::string name;
    std::uint64_t instances = 1;
    Ticks length{};
    Ticks waited{};
    std::uint64_t waits = 0;
  };

  /// A wait or hold that is under way, as the event that it would be if it ended now.
  struct Open {
    layout::Ring::Event event;
    /// For a wait: what it will be counted as, and where its lock had been taken when it began.
    layout::measure::Waits measure;
    layout::Ref<layout::Stack> holder;
    layout::Wait::Role role;
    bool has_deadline;
    /// Zero unless it is in another process.
    std::int32_t pid;
    /// For a wait that has timed out before: when the first of those began.
    Ticks first_try;
  };
  /// Its `address` is the id of the thread that is joined.
  using Join = layout::Ring::Event;

  /// What a thread's ring no longer has: so many events, of which none ended after `until`.
  struct Overwritten {
    std::uint64_t events;
    Ticks until;
  };

  layout::Header header{};
  /// The time that it covers, on the clock of the figures. `since` is zero for the whole run.
  Ticks since{};
  Ticks at{};
  std::map<GroupRef, Group> groups;
  std::map<std::tuple<GroupRef, Mode, layout::Ref<layout::Stack>>, Site> sites;
  Sums sums;
  /// By the low half of their serial; those that were too many to list are under 0.
  std::map<std::uint32_t, Life> threads{{0, {.instances = 0}}};
  /// Of all threads that the recorder knows.
  Ticks lives{};
  Ticks slept_inside_waits{};
  std::vector<Open> open_waits;
  std::vector<Open> open_holds;
  /// Those that the sampler saw at its latest look. Their time is in the sums.
  std::vector<Open> sampled_waits;
  /// Also those that no thread is left to end.
  std::vector<Open> sampled_holds;
  std::vector<Join> joins;
  /// Those of the rings, and the waits that have ended but are not there yet.
  std::vector<layout::Ring::Event> events;
  std::vector<layout::Ring::Event> unlogged_events;
  std::vector<Overwritten> overwritten;
  std::shared_ptr<const Thinning> thinning = std::make_shared<const Thinning>();

  [[nodiscard]] std::string name_of(std::uint32_t thread) const {
    return threads.contains(thread) ? threads.at(thread).name : "";
  }
};

/// The figures up to `end`, which is on the real clock. What is damaged is skipped.
Reading read_arena(ArenaView& arena, Ticks end, const std::shared_ptr<const Thinning>& thinning);

// The figures of an interval are those at its end, less those at its start. The recorder knows
// nothing of this, so any number of readers may watch one process.

/// What was added between two readings. A wait or hold that began before the first counts from
/// there on. The longest of a sum is its mean, unless it set a record.
Reading interval_between(const Reading& earlier, const Reading& later);

}  // namespace mutrace
