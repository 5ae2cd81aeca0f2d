#pragma once

// Each of these belongs to one Thread and is written by it alone.

#include <cstdint>

#include "preload/arena/layout/group.hpp"

namespace mutrace::layout {

/// The acquisitions of one group at one call. This is all that the uncontended path counts.
struct alignas(kCacheLine) Site {
  struct Key {
    std::uint64_t group_and_mode;
    std::uint64_t return_address;

    static constexpr int kModeShift = 62;
    static constexpr Key of(Ref<Group> group, Mode mode, std::uint64_t return_address) {
      return {group.offset() / kCacheLine | std::uint64_t(mode) << kModeShift, return_address};
    }
    [[nodiscard]] constexpr Ref<Group> group() const {
      return Ref<Group>::at(std::uint32_t(group_and_mode) * kCacheLine);
    }
    [[nodiscard]] constexpr Mode mode() const { return Mode(group_and_mode >> kModeShift & 1); }
  };
  Key key;
  Shared<std::uint64_t> acquisitions;
  /// The next hold is timed once `acquisitions` has reached this.
  std::uint64_t sample_due;
  Shared<std::uint64_t> owner_changes;
  Ref<Site> self;
  /// The call, as a stack of one frame.
  Ref<Stack> call;
  Ref<Site> next;
  /// How many holds the next sample stands for, and the log2 of its mean.
  std::uint16_t sample_gap;
  std::uint8_t sample_level : 4;
  /// Whether a thread has met another at this call, and whether its latest timed hold was brief.
  bool is_contended : 1;
  bool is_brief : 1;
  Shared<std::uint8_t> skips_holds;
  Ticks last_sample;
};
static_assert(sizeof(Site) == kCacheLine);

/// What a Sum counts, and what its subject is.
enum class Measure : std::uint8_t {
  births,    ///< locks that joined the group
  deaths,    ///< locks that were destroyed
  waits,     ///< that ended in an acquisition; the stack, and Thread::tag() in `detail`; by bucket
  timeouts,  ///< the same for waits that gave up
  failed_tries,  ///< the stack
  holds,         ///< weighted by what each stands for; by bucket
  holds_from,    ///< the same holds; the stack at acquisition
  blame,         ///< waiting caused; the stack at acquisition, and at release in `detail`
  member_waits,  ///< waits for one lock of a group; its address, and which tenant of it in `bucket`
  nested_blame,  ///< waiting caused while the holder waited too; the group that it waited for
  unlogged,      ///< waits that found the wait log full, and are missing from the wall time
  misuse,        ///< the stack, and the kind in `bucket`
  signals,       ///< condition signals and semaphore posts; `bucket` is 1 if nobody waited
  broadcasts,    ///< the same for broadcasts
  crowded_waits,  ///< sleeps begun while another thread slept
  crowded_time,   ///< spells with two or more sleepers
};
inline constexpr Measure kLastMeasure = Measure::crowded_time;

enum class Misuse : std::uint8_t { unlock_of_free, unlock_by_other, destroy_of_held };

/// A count, total and maximum of something off the uncontended path.
struct Sum {
  struct Key {
    Ref<Group> group;
    Measure measure;
    Mode mode;
    std::uint16_t bucket;
    std::uint32_t subject;
    std::uint32_t detail;
    friend constexpr auto operator<=>(const Key&, const Key&) = default;
  };
  Key key;
  Shared<std::uint64_t> count;
  Shared<Ticks> total;
  Shared<Ticks> longest;
  Ref<Sum> self;
  Ref<Sum> next;
};

}  // namespace mutrace::layout
