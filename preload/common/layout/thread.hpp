#pragma once

// What a thread is in the middle of, and has lately done.

#include <array>
#include <cstdint>
#include <utility>

#include "preload/common/layout/inside.hpp"
#include "preload/common/layout/measures.hpp"

namespace mutrace::layout {

/// A lock that a thread holds now, or a claim. The uncontended path writes the first six fields
/// only, and relies on the others being zero in a free slot.
struct alignas(kCacheLine) Hold {
  /// In `beat`: the fields below the first six are in use.
  static constexpr std::uint64_t kDetailed = ~std::uint64_t{0};

  /// Zero in a free slot. Written first, so that a signal handler takes another slot.
  Shared<std::uint64_t> address;
  /// The beat at acquisition.
  std::uint64_t beat;
  Ref<Site> site;
  Ref<Stack> acquired_at;
  /// At the lock call: see HolderSampling::whole().
  std::uint32_t stack_pointer;
  std::uint32_t relocks;

  std::uint64_t detailed_beat;
  /// Zero unless the clock was read.
  Ticks start;
  /// How long the holder has waited for other locks meanwhile, and for which the longest.
  Ticks nested_wait;
  Ref<Group> nested_group;
  /// How many holds this one stands for; zero if it is not in the sample.
  std::uint16_t weight;
  /// For a hold that has ended, set by whoever may not free its slot: the sampler, or another
  /// thread. It means nothing to the slot's next hold.
  Shared<std::uint16_t> void_mark;

  [[nodiscard]] std::uint16_t mark() const {
    return (first_beat() ^ address.load()) * 0x9e37'79b9'7f4a'7c15 >> 48 | 1;
  }
  [[nodiscard]] bool is_open() const { return address.load() != 0 && void_mark.load() != mark(); }

  [[nodiscard]] std::uint64_t first_beat() const {
    return beat == kDetailed ? detailed_beat : beat;
  }
  void make_detailed() {
    detailed_beat = first_beat();
    beat = kDetailed;
  }
};
static_assert(sizeof(Hold) == kCacheLine);

/// Stands for the address of the loader's lock, in a claim.
inline constexpr std::uint64_t kLoaderLock = 1;

/// How many of a condition variable's sleepers have been woken, and must now get its mutex.
struct Wakeups {
  struct alignas(8) Count {
    std::uint32_t asleep;
    std::uint32_t woken;
  };
  Shared<Count> count;
  /// From when the first of them counts as waiting.
  Shared<Ticks> since;
  Shared<std::uint64_t> mutex;
  Shared<Ref<Group>> mutex_group;
};

/// A wait that is open, or has ended and is not in the sums yet. It stays here until its thread
/// holds no lock, so that the bookkeeping does not lengthen a critical section.
struct Wait {
  /// `settling` lasts while it is being added to the sums.
  enum class Phase : std::uint32_t { none, waiting, acquired, timed_out, settling };
  /// A wait for a lock is `nested` if it began inside another, whose time it is a part of.
  enum class Role : std::uint8_t { contention, nested, sleep };

  /// Published last with a release store; a reader checks it again after copying the rest.
  Shared<Phase> phase;
  Shared<Ref<Group>> group;
  Shared<Ticks> start;
  Shared<Ticks> end;
  std::uint64_t address;
  Ref<Stack> stack;
  /// Where the lock was last acquired, and the waiting that this wait's end charged to that.
  Ref<Stack> holder;
  Ticks blame;
  Mode mode;
  Shared<Role> role;
  std::uint8_t has_deadline;
  /// It was found out only when it was over, so the wall time may have moved past its start.
  std::uint8_t is_late;
  /// For a sleep on a condition variable.
  Ref<Wakeups> wakeups;

  [[nodiscard]] bool is_open_contention() const {
    return phase.load() == Phase::waiting && role.load() == Role::contention;
  }

  /// `until` is the present, which stands in for the end of a wait that is open.
  [[nodiscard]] Ticks end_or(Ticks until) const {
    return phase.load() == Phase::waiting ? until : end.load();
  }
};

/// Additions to a thread's sums that are put off in the same way.
struct Journal {
  struct Entry {
    Sum::Key key;
    std::uint64_t count;
    Ticks total;
    Ticks longest;
  };
  /// Set to zero before the first entry is added to its sum.
  Shared<std::uint32_t> length;
  std::array<Entry, 16> entries;
};

/// Finished waits not yet merged into the wall times: a ring with one writer and one merger.
struct WaitLog {
  static constexpr std::uint32_t kCapacity = 256;
  struct Entry {
    Ticks start;
    Ticks end;
    Ref<Group> group;
  };
  Shared<std::uint32_t> written;
  Shared<std::uint32_t> merged;
  std::array<Entry, kCapacity> entries;
};

/// A thread's latest events, written by one thread at a time. `slots` events follow it, of
/// which the next to be written is never valid: a reader checks `written` again after copying them.
struct Ring {
  struct Event {
    enum Trait : std::uint8_t {
      kHold = 1,
      kShared = 2,
      kStartUnknown = 4,
      kTimedOut = 8,
      kOpen = 16,
      /// Its thread has ended, and left the lock held. Of a wait: that is how it got the lock.
      kAbandoned = 32,
      /// With that: its thread is the parent's, and held the lock at the fork.
      kInherited = 64,
      /// A wait that has timed out and begun again, or a hold that is only likely to be that
      /// thread's.
      kRetried = 128,
      kLikely = 128,
    };
    Ticks start;
    Ticks end;
    std::uint64_t address;
    Ref<Group> group;
    /// Of the wait, or at acquisition and at release.
    Ref<Stack> stack;
    Ref<Stack> released_at;
    std::uint32_t serial;
    std::int32_t tid;
    std::uint8_t traits;

    [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
    [[nodiscard]] Mode mode() const { return has(kShared) ? Mode::shared : Mode::exclusive; }

    static Event of(const Wait& wait, Ticks end) {
      const Wait::Phase phase = wait.phase.load();
      const int traits = (wait.mode == Mode::shared ? kShared : 0) |
                         (phase == Wait::Phase::waiting ? kOpen : 0) |
                         (phase == Wait::Phase::timed_out ? kTimedOut : 0);
      return {wait.start.load(),
              end,
              wait.address,
              wait.group.load(),
              wait.stack,
              {},
              0,
              0,
              static_cast<std::uint8_t>(traits)};
    }
    /// `start` is a guess unless the hold was timed.
    static Event of(const Hold& hold, Site::Key site, Ticks start, Ticks end) {
      const int traits =
          kHold | (site.mode() == Mode::shared ? kShared : 0) | (hold.start ? 0 : kStartUnknown);
      return {start,
              end,
              hold.address.load(),
              site.group(),
              hold.acquired_at,
              {},
              0,
              0,
              static_cast<std::uint8_t>(traits)};
    }
  };
  Shared<std::uint64_t> written;
  std::uint64_t slots;
};
static_assert(sizeof(Ring::Event) == 48);

/// The latest holds that no thread is left to end. One that is ended all the same loses its
/// address.
struct LeftHolds {
  Shared<std::uint64_t> written;
  std::array<Ring::Event, 64> events;
};

/// A thread's wait for the end of another. `joined` is zero if there is none.
struct Join {
  /// A pthread_t, or from the sampler an id.
  Shared<std::uint64_t> joined;
  Ticks start;
  Ref<Stack> stack;
};

/// A thread's latest waits with a deadline, for as long as each timed out and the next began at
/// once.
struct Retrying {
  static constexpr Ticks kLongestGap = Ticks::about_microseconds(50'000);

  /// The latest, but with the start of the first. Its `end` is zero until it has timed out.
  Ring::Event wait;
  std::uint64_t timeouts;
  /// Changes if the thread or another has got on in between.
  std::uint64_t progress;
};

/// Zero unless a timeline is kept.
struct Timeline {
  std::uint64_t is_kept;
  std::uint64_t shortest_ns;
  std::uint64_t trigger_ns;
  /// Events of threads for whose ring there was no room.
  Shared<std::uint64_t> lost;
  /// Set by a thread whose wait passed the trigger, and cleared by the reporter.
  Shared<std::uint32_t> was_triggered;
};

struct ThreadLife {
  /// Counts up from 1 and, unlike the kernel's id, is not reused.
  std::uint64_t serial;
  std::int32_t tid;
  Ref<ThreadLife> next;
  std::array<char, 16> name;
  Ticks started;
  Ticks ended;
  Ticks waited;
  std::uint64_t waits;
};

/// One thread's records. When it ends, the next new thread adds to the same sites and sums.
struct alignas(kCacheLine) Thread {
  static constexpr std::size_t kHoldSlots = 1 + 16;
  static constexpr std::size_t kWaitSlots = 8;

  /// The first is for a lock that is taken while no other is held.
  std::array<Hold, kHoldSlots> holds;
  /// What it has taken that is not known to be a lock: see record/claims.hpp. The oldest is first.
  std::array<Hold, 8> claims;
  std::array<Wait, kWaitSlots> waits;
  Journal journal;
  Ref<Thread> next;
  Shared<Ref<WaitLog>> log;
  Shared<Ref<Ring>> ring;
  /// Its waits for process-shared objects, and its releases of those that were waited for.
  Shared<Ref<Ring>> crossings;
  Shared<Ref<Site>> sites;
  Shared<Ref<Sum>> sums;
  /// Holds whose slots were all taken: a table of 2^n, with n in the low byte and its Ref above.
  Shared<std::uint64_t> more_holds;
  ThreadLife life;
  /// The sum of earlier users that Header::ended_threads had no room for. `serial` is their number.
  ThreadLife predecessors;
  /// Sleep that is also a part of a wait for a lock.
  Shared<Ticks> slept_inside_waits;
  HolderSampling sampling;
  /// Its pthread_t.
  std::uint64_t handle;
  Join join;
  Retrying retrying;

  /// The second table and the log2 of its size, from one reading of `more_holds`.
  [[nodiscard]] std::pair<Ref<Hold>, std::uint8_t> overflow() const {
    const std::uint64_t more = more_holds.acquire();
    return {{static_cast<std::uint32_t>(more >> 8)}, static_cast<std::uint8_t>(more)};
  }

  /// The slot where any other hold is looked for first. Neighbours in an array of locks, or of
  /// small structures, get different ones.
  [[gnu::always_inline]] static std::size_t home_of(std::uint64_t address) {
    static_assert(kHoldSlots == 1 + 16);
    return 1 + (static_cast<std::uint32_t>(address) * 0x13c6'ef37U >> 28);
  }

  /// Among that slot and the three beside it, the first that has `wanted` for its address; or null.
  [[gnu::always_inline]] static auto* near_home(auto& holds, std::uint64_t address,
                                                std::uint64_t wanted) {
    using Slot = decltype(holds.data());
    const std::size_t home = (home_of(address) - 1) * sizeof(Hold);
#pragma GCC unroll 4
    for (std::size_t step = 0; step < 4 * sizeof(Hold); step += sizeof(Hold)) {
      auto* const slot =
          reinterpret_cast<Slot>(reinterpret_cast<std::uintptr_t>(&holds[1]) + (home ^ step));
      if (slot->address.load() == wanted) return slot;
    }
    return Slot{};
  }
  [[gnu::always_inline]] static auto* hold_among(auto& holds, std::uint64_t address) {
    return holds[0].address.load() == address ? holds.data() : near_home(holds, address, address);
  }
  [[gnu::always_inline]] Hold* hold_near_home(std::uint64_t address) {
    return hold_among(holds, address);
  }
  [[gnu::always_inline]] Hold* free_slot_near_home(std::uint64_t address) {
    return near_home(holds, address, 0);
  }

  /// Tells this thread's waits from those of the record's earlier users. Once ended threads are no
  /// longer listed it is zero, so that memory does not grow with their number.
  [[nodiscard]] measure::ThreadTag tag() const {
    return static_cast<measure::ThreadTag>(predecessors.serial == 0 ? life.serial : 0);
  }

  /// What one of `waits` adds to the sums if it ends at `end`.
  [[nodiscard]] measure::Waits measure_of(const Wait& wait, Ticks end) const {
    const bool gave_up = wait.phase.load() == Wait::Phase::timed_out;
    return {wait.stack, tag(), wait.mode,
            gave_up ? measure::Outcome::gave_up : measure::Outcome::acquired,
            bucket_of(elapsed(wait.start.load(), end))};
  }
};

}  // namespace mutrace::layout
