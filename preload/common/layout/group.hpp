#pragma once

// What all threads know of a group of locks.

#include <algorithm>
#include <array>
#include <cstdint>

#include "preload/common/kinds.hpp"
#include "preload/common/layout/code.hpp"
#include "preload/common/shared.hpp"
#include "preload/common/ticks.hpp"

namespace mutrace::layout {

/// What the sampler could tell of a futex. It knows pthread's objects only where a call did not
/// reach the recorder, as in an attached process.
enum class Futex : std::uint8_t {
  outside_glibc,
  /// The way in which glibc sleeps for its rwlocks, and for things that are no locks.
  glibc_sleep,
  condition,
  semaphore,
  barrier,
  // Locks.
  glibc_lock,
  once,
  // Locks that can name their holder.
  mutex,
  rwlock_writer,
  rwlock_reader,
  loader,
  stream,
  standard_input,
  standard_output,
  standard_error,
};

constexpr Kind kind_of(Futex seen_as) {
  constexpr std::array kAs{Kind::futex,   Kind::futex,      Kind::condition, Kind::semaphore,
                           Kind::barrier, Kind::glibc_lock, Kind::once,      Kind::mutex,
                           Kind::rwlock,  Kind::rwlock};
  const auto number = static_cast<std::size_t>(seen_as);
  return number < kAs.size() ? kAs[number] : Kind::glibc_lock;
}

/// The variety of a Kind::call.
enum class Blocked : std::uint8_t { in_kernel, timer, yield, file_lock, sysv_semaphore, sysv_lock };

struct LockType {
  enum Trait : std::uint8_t {
    kInherits = 1,
    kProtects = 2,
    kRobust = 4,
    kProcessShared = 8,
    /// For a Kind::call that the sampler has seen.
    kSampled = 16,
  };
  Kind kind;
  /// glibc's number for the mutex's type or the rwlock's preference.
  std::uint8_t variety;
  std::uint8_t traits;
  /// For a sampled futex.
  Futex seen_as;
  [[nodiscard]] bool is_process_shared() const { return (traits & kProcessShared) != 0; }
  friend constexpr bool operator==(LockType, LockType) = default;
};

/// The time with at least one waiter, up to `until`. Written by whoever merges the wait logs.
struct WallTime {
  Shared<Ticks> until;
  Shared<Ticks> total;

  /// Waits must come in order of their start. Covering one twice changes nothing.
  void cover(Ticks start, Ticks end) {
    const Ticks covered = until.load();
    if (end <= covered) return;
    until.store(end);
    total.add(elapsed(start > covered ? start : covered, end));
  }
};

/// A group's waiting over the time of the run, in bins that double in width as the run goes on.
/// Written by whoever merges the wait logs.
struct Series {
  static constexpr std::size_t kBins = 128;
  /// Later groups go without.
  static constexpr std::uint32_t kMost = 4096;

  /// The log2 of a bin's width in ticks.
  std::uint64_t shift;
  std::array<Ticks, kBins> bins;

  void widen() {
    for (std::size_t i = 0; i < kBins; ++i) {
      bins[i] = i < kBins / 2 ? bins[2 * i] + bins[2 * i + 1] : Ticks{};
    }
    ++shift;
  }

  /// As add(), for an amount that has built up evenly in that time.
  void spread(Ticks amount, Ticks start, Ticks end) {
    Series time{shift};
    time.add(start, end);
    while (shift < time.shift) widen();
    for (std::size_t i = 0; i < kBins; ++i)
      bins[i] = bins[i] + part_of(amount, time.bins[i], end - start);
  }

  /// Both are counted from the start of the process.
  void add(Ticks start, Ticks end) {
    while (end.bits() >> shift >= kBins) widen();
    for (std::uint64_t at = start.bits(); at < end.bits();) {
      const std::uint64_t bin = at >> shift;
      const std::uint64_t next = std::min(end.bits(), (bin + 1) << shift);
      bins[bin] = bins[bin] + Ticks::wrap(next - at);
      at = next;
    }
  }
};

/// A number of sleepers, below the time since which there have been `kLeast` or more.
template <std::uint64_t kLeast>
class Crowd {
 public:
  [[nodiscard]] std::uint64_t count() const { return word_.load() & kCountMask; }

  /// Returns how many were there before.
  std::uint64_t join(Ticks at) {
    std::uint64_t word = word_.load();
    while (!word_.replace(
        word, (word & kCountMask) == kLeast - 1 ? (at.bits() << kCountBits) + kLeast : word + 1)) {
    }
    return word & kCountMask;
  }

  /// Returns the length of the spell that this ends, if it does.
  Ticks leave(Ticks at) {
    std::uint64_t word = word_.load();
    while (!word_.replace(word, (word & kCountMask) == 0 ? 0 : word - 1)) {
    }
    return (word & kCountMask) == kLeast ? spell_in(word, at) : Ticks{};
  }

  /// The length so far of a spell that is under way.
  [[nodiscard]] Ticks spell(Ticks at) const {
    return count() >= kLeast ? spell_in(word_.load(), at) : Ticks{};
  }

 private:
  static constexpr int kCountBits = 16;
  static constexpr std::uint64_t kCountMask = (1 << kCountBits) - 1;

  static Ticks spell_in(std::uint64_t word, Ticks at) {
    const auto length = static_cast<std::int64_t>((at.bits() << kCountBits) - (word & ~kCountMask));
    return {std::max<std::int64_t>(length >> kCountBits, 1)};
  }

  Shared<std::uint64_t> word_;
};

/// What the sleeps and wakes of a lock that shows nothing else prove of its holder. After a wake it
/// is free, until the woken thread or any other takes it. A thread that then goes to sleep has
/// found it taken, and by the next one to wake a sleeper. Any thread writes it; a race only costs
/// samples.
class Turns {
 public:
  void note_sleep(Ticks at) {
    if (found_taken_.load() <= woken_.load()) found_taken_.store(at);
  }

  /// Returns since when the waker must have had the lock. Its own sleep had ended at `slept_until`.
  Ticks note_wake(Ticks at, Ticks slept_until) {
    Ticks since = at;
    for (const Ticks proof : {found_taken_.load(), slept_until}) {
      if (proof > woken_.load()) since = std::min(since, proof);
    }
    woken_.store(at);
    return since;
  }

 private:
  Shared<Ticks> woken_;
  Shared<Ticks> found_taken_;
};

/// Whether the sleep on a group is waiting for a lock, as far as that is known during the run. Only
/// probes, the timeline and the sampling of holders need it so early. The reporter finds it out
/// when they do.
enum class Standing : std::uint8_t { unknown, unclear, lock, idle };

/// The locks that share their figures: one static or named lock, or all the others of one origin.
/// A heap lock therefore costs no memory, and leaves nothing to clean up when it ends.
struct alignas(kCacheLine) Group {
  std::uint64_t hash;
  /// The lock's address if it has the group to itself, else zero.
  Frame place;
  /// The address of the first lock to join.
  Frame first_member;
  Ref<Group> self;
  /// For a static lock, the group of its origin.
  Ref<Group> parent;
  Ref<Stack> origin;
  Ref<Text> name;
  LockType type;
  /// Whether `origin` is an init call, not a first use.
  std::uint32_t initialized;
  Shared<std::uint32_t> static_members;
  /// With MUTRACE_TRACK_RT, the kinds of thread that took a member.
  Shared<std::uint8_t> used_in_real_time;
  Shared<std::uint8_t> used_normally;
  /// A member has been the mutex of a condition wait.
  Shared<std::uint8_t> has_retakers;
  Shared<Standing> standing;
  /// A thread that has slept on a member has also woken one.
  Shared<std::uint8_t> has_peers;
  /// The sampler has found members held by calls that did not reach the library. So waiting that no
  /// release was charged with need not be the doing of the latest hold that we know.
  Shared<std::uint8_t> has_unseen_holds;

  alignas(kCacheLine) WallTime wall;
  /// The same with the static locks of this origin, which become one row if they have no names.
  WallTime family_wall;
  Shared<Ref<Series>> series;
  /// Sleeps are in no wait log, since merging them would mean a look at every idle thread. Each
  /// sleeper keeps the wall time itself, and the series if no other is doing so.
  Shared<std::uint32_t> series_is_busy;
  Crowd<1> sleepers;
  Shared<std::uint64_t> slept_wall;
  Turns turns;
  /// Scratch space for the library's own table, which must work when memory has run out.
  struct Totals {
    Ref<Group> next;
    std::uint32_t listed;
    std::uint64_t acquisitions;
    std::uint64_t contended;
    Ticks waited;
  } totals;
  /// Likewise for may_have_order_cycle().
  std::uint8_t order_rank;
  std::uint8_t order_directions;
};

/// For the probes and the timeline's trigger.
inline bool is_known_lock(const Group& group) {
  return is_lock(group.type.kind) || group.standing.load() == Standing::lock;
}

/// Most condition variables and semaphores are idle, but a futex has to prove that.
inline bool is_on_timeline(const Group& group) {
  return is_known_lock(group) ||
         (group.type.kind >= Kind::futex && group.standing.load() != Standing::idle);
}

/// Whether those who end the sleep on it may turn out to have held a lock until then.
inline bool may_be_held_by_wakers(const Group& group) {
  const Standing standing = group.standing.load();
  if (group.type.kind == Kind::futex) return standing != Standing::idle;
  return (group.type.kind == Kind::condition || group.type.kind == Kind::semaphore) &&
         (standing == Standing::lock ||
          (standing == Standing::unknown && group.has_peers.load() != 0));
}

/// Static locks of one origin beyond this number share their origin's group.
inline constexpr std::uint32_t kMostStaticMembers = 4096;

}  // namespace mutrace::layout
