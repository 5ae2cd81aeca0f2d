#pragma once

// What a thread counts. Each record here belongs to one Thread, and is written by it alone.

#include <array>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <variant>

#include "preload/common/layout/group.hpp"

namespace mutrace::layout {

/// The recorder's own.
struct FailedTries;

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
  /// It has nested so many different locks that the quick path no longer tells them apart.
  bool has_many_nestings : 1;
  Shared<std::uint8_t> skips_holds;
  /// In steps of a few microseconds. It may wrap.
  std::uint32_t last_sample;
  Ref<FailedTries> failed_tries;
};
static_assert(sizeof(Site) == kCacheLine);

/// What a Sum can count. The members of each say what it is counted by.
namespace measure {

/// Thread::tag().
enum class ThreadTag : std::uint32_t {};
enum class Outcome : std::uint8_t { acquired, gave_up };
enum class Heard : std::uint8_t { no, yes };

/// In place of times, it has the locks' addresses.
struct Births {};
struct Deaths {};
struct Waits {
  Ref<Stack> stack;
  ThreadTag thread;
  Mode mode;
  Outcome outcome;
  std::uint8_t bucket;
  std::uint8_t unused;
};
struct FailedTries {
  Ref<Stack> stack;
};
/// Weighted by the number of holds that each stands for.
struct Holds {
  Mode mode;
  std::uint8_t bucket;
};
/// The same holds again.
struct HoldsFrom {
  Ref<Stack> acquired_at;
};
/// The waiting that holds caused. `released_at` is empty if the holder did not see the waiters.
struct Blame {
  Ref<Stack> acquired_at;
  Ref<Stack> released_at;
};
/// The part of that for which the holder was itself waiting.
struct NestedBlame {
  Ref<Group> waited_for;
};
/// The waits for one lock of a group. `generation` tells apart the locks that have had its address.
struct MemberWaits {
  Ref<Frame> place;
  std::uint32_t generation;
};
/// Its exclusive holds, from the first wait for it on.
struct MemberHolds : MemberWaits {};
/// The different nestings that the quick path knows at one call.
struct Nestings {
  Ref<Site> site;
};
/// Waits that found the wait log full, and are missing from the wall time.
struct Unlogged {};
struct Misuses {
  Ref<Stack> stack;
  MisuseKind kind;
};
/// Also a semaphore's posts. With `kind`, a call finds no sum of another kind of object that has
/// lain at its address.
struct Signals {
  Heard heard;
  Kind kind;
  /// The quick path then finds no sum, and so leaves the call to one that looks for sleepers.
  bool is_process_shared = false;
};
struct Broadcasts {
  bool is_process_shared = false;
};
/// Sleeps begun while another thread slept, and the spells with two or more sleepers.
struct CrowdedWaits {};
struct CrowdedTime {};
/// The sleep of `thread` at `stack` that was ended by one that had slept before, and where it had.
struct Woken {
  Ref<Stack> stack;
  Ref<Stack> waker_slept_at;
  ThreadTag thread;
};
/// The same by the stack of the wake. A runtime's threads each sleep on one object for all locks,
/// so this is kept where there is generated code.
struct WokenFrom {
  Ref<Stack> stack;
  Ref<Stack> waker;
};
/// The sleep at `stack` after which its thread did what the taker of a lock does: it woke the next
/// sleeper, or it stopped retrying and went on with its work.
struct LikeTaker {
  Ref<Stack> stack;
  ThreadTag thread;
};
/// Timed calls that took a lock at `call` without a wait, or released it after that.
struct CallTime {
  enum class End : std::uint32_t { acquire, release };
  Ref<Stack> call;
  End end;
};
/// Sleep that a waker's own waker is to blame for, if that released the same lock.
struct PassedOn {
  Ref<Stack> released_at;
  Ref<Stack> otherwise;
};
/// Timed posts by the thread that took the semaphore, and wakes by one that was itself just woken
/// from the futex.
struct Releases {};
/// Sleeps on a futex with another value than a mutex would have; or signs that a shared semaphore
/// has been no lock all along.
struct OddSleeps {};
/// A sample of a holder, weighted by the waiting that it stands for.
struct Inside {
  /// In `call`: the stack is that at acquisition.
  static constexpr std::uint16_t kUnplaced = 0x8000;
  /// Likewise: the stack has the latest calls that the thread had made, which may have returned.
  static constexpr std::uint16_t kInOrAfter = 0x4000;
  /// Likewise: the hold had only just begun.
  static constexpr std::uint16_t kEarly = 0x2000;
  static constexpr std::uint16_t kUnknownCall = 0x1fff;

  Ref<Stack> stack;
  /// What the holder was waiting for. For a waker, also what it slept on later: it cannot have held
  /// that lock before.
  Ref<Group> waits_for;
  /// The number of the system call.
  std::uint16_t call;
  Activity activity;
  std::uint8_t unused;

  friend auto operator<=>(const Inside&, const Inside&) = default;
};

/// The waiting during which this thread was the holder. A process is listed as a thread, by the
/// negative of its id.
struct HeldBy {
  ThreadTag thread;
};

/// Waiting for a process-shared object, as the reporter has matched it with the holds of all
/// processes.
struct Across {
  enum class Role : std::uint32_t {
    /// This process waited behind a hold that began at `stack`.
    held,
    /// It slept at `stack`.
    woke,
    /// Another waited behind a hold of this one's, which began there.
    kept,
  };
  Ref<Stack> stack;
  Ref<Stack> released_at;
  Role role;
};

using Any = std::variant<Births, Deaths, Waits, FailedTries, Holds, HoldsFrom, Blame, NestedBlame,
                         MemberWaits, Unlogged, Misuses, Signals, Broadcasts, CrowdedWaits,
                         CrowdedTime, Woken, PassedOn, Releases, OddSleeps, Inside, HeldBy,
                         LikeTaker, CallTime, Across, Nestings, MemberHolds, WokenFrom>;

template <typename Measure>
inline constexpr std::uint8_t kNumber = Any(Measure{}).index();

}  // namespace measure

/// A count, total and maximum of something off the uncontended path.
struct Sum {
  /// A group and a measure, packed into two words.
  struct Key {
    Ref<Group> group;
    std::array<std::uint8_t, 11> members;
    std::uint8_t number;

    friend bool operator<(const Key& a, const Key& b) {
      return std::tie(a.group, a.number, a.members) < std::tie(b.group, b.number, b.members);
    }

    template <typename Measure>
    static Key of(Ref<Group> group, Measure measure) {
      Key key{group, {}, measure::kNumber<Measure>};
      std::memcpy(key.members.data(), &measure, kSizeOf<Measure>);
      return key;
    }
    template <typename Measure>
    [[nodiscard]] bool is() const {
      return number == measure::kNumber<Measure>;
    }
    template <typename Measure>
    [[nodiscard]] Measure as() const {
      Measure measure{};
      std::memcpy(&measure, members.data(), kSizeOf<Measure>);
      return measure;
    }

    /// A measure has no padding. If it has a twelfth byte, that is not kept.
    template <typename Measure>
    requires(std::is_empty_v<Measure> ||
             (std::has_unique_object_representations_v<Measure> &&
              sizeof(Measure) <= 12)) static constexpr std::size_t kSizeOf =
        std::is_empty_v<Measure> ? 0 : std::min<std::size_t>(sizeof(Measure), 11);
  };
  Key key;
  Shared<std::uint64_t> count;
  Shared<Ticks> total;
  Shared<Ticks> longest;
  Ref<Sum> self;
  Ref<Sum> next;

  void add(std::uint64_t more, Ticks time, Ticks length) {
    count.add(more);
    total.add(time);
    longest.raise_to(length);
  }
};

}  // namespace mutrace::layout
