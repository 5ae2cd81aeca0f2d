#pragma once

// What the recorder writes and the reporter reads. Records refer to each other by offset, are never
// freed, and are filled in before a release store publishes them, so a reader gets a usable picture
// at any instant. The layout is private to one build: the only stored format is the saved profile.

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "preload/arena/shared.hpp"
#include "preload/arena/ticks.hpp"
#include "preload/arena/window.hpp"

namespace mutrace::layout {

inline constexpr std::size_t kGranule = 16;
inline constexpr std::size_t kCacheLine = 64;
inline constexpr std::uint64_t kLargestArena = std::uint64_t{4} << 30;

/// Where a T lies in the arena. Zero, the header's place, means none.
template <typename T>
struct alignas(4) Ref {
  std::uint32_t granules;

  static constexpr Ref at(std::uint64_t offset) {
    return {static_cast<std::uint32_t>(offset / kGranule)};
  }
  [[nodiscard]] constexpr std::uint64_t offset() const { return granules * kGranule; }
  explicit constexpr operator bool() const { return granules != 0; }
  friend constexpr auto operator<=>(Ref, Ref) = default;
};

// ---- Code

/// An address with the module that lay there at the time, since another may be loaded in its place.
/// For code it is inside the call instruction, so it maps to the caller's line.
struct Frame {
  static constexpr int kAddressBits = 48;
  std::uint64_t bits;

  static constexpr Frame of(std::uint32_t module, std::uint64_t address) {
    return {std::uint64_t{module} << kAddressBits | (address << 16 >> 16)};
  }
  /// Module::number, or 0 for generated code and the heap.
  [[nodiscard]] constexpr std::uint32_t module() const { return bits >> kAddressBits; }
  [[nodiscard]] constexpr std::uint64_t address() const { return bits << 16 >> 16; }
  friend constexpr auto operator<=>(Frame, Frame) = default;
};

inline constexpr std::uint32_t kMostFrames = 256;

/// Immutable. `depth` frames follow it, innermost first.
struct Stack {
  std::uint64_t hash;
  std::uint64_t depth;
};

/// `length` bytes follow it. Immutable.
struct Text {
  std::uint64_t length;
};

/// Tells whether a file without a build id is still the one that was loaded.
struct FileVersion {
  std::uint64_t inode;
  std::int64_t size;
  std::int64_t modified_ns;
  friend constexpr bool operator==(FileVersion, FileVersion) = default;
};

/// An executable or library, noted when a stack first touches it. Immutable.
struct Module {
  Ref<Module> next;
  Ref<Text> path;
  std::uint32_t number;
  std::uint64_t bias;
  FileVersion file;
  std::uint32_t is_program;
  std::uint32_t build_id_length;
  std::array<std::uint8_t, 32> build_id;
};

// ---- Locks

enum class Primitive : std::uint8_t {
  mutex,
  rwlock,
  spinlock,
  custom,
  condition,
  semaphore,
  barrier
};

enum class Mode : std::uint8_t { exclusive, shared };

struct LockType {
  enum Trait : std::uint8_t {
    kInherits = 1,
    kProtects = 2,
    kRobust = 4,
    kProcessShared = 8,
  };
  Primitive primitive;
  /// glibc's number for the mutex's type or the rwlock's preference.
  std::uint8_t variety;
  std::uint8_t traits;
  std::uint8_t unused;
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

  alignas(kCacheLine) WallTime wall;
  /// The same with the static locks of this origin, which become one row if they have no names.
  WallTime family_wall;
  Shared<Ref<Series>> series;
  /// Scratch space for the library's own table, which must work when memory has run out.
  struct Totals {
    Ref<Group> next;
    std::uint32_t listed;
    std::uint64_t acquisitions;
    std::uint64_t contended;
    Ticks waited;
  } totals;
};

/// Static locks of one origin beyond this number share their origin's group.
inline constexpr std::uint32_t kMostStaticMembers = 4096;

// ---- Figures. Each belongs to one Thread and is written by it alone.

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

// ---- Threads

/// A lock that a thread holds now. The uncontended path writes the first four fields only, and
/// relies on the others being zero in a free slot.
struct alignas(kCacheLine) Hold {
  /// In `beat`: the fields below the first four are in use.
  static constexpr std::uint64_t kDetailed = ~std::uint64_t{0};

  /// Zero in a free slot. Written first, so that a signal handler takes another slot.
  Shared<std::uint64_t> address;
  /// The beat at acquisition.
  std::uint64_t beat;
  Ref<Site> site;
  Ref<Stack> acquired_at;

  std::uint64_t detailed_beat;
  /// Zero unless the clock was read.
  Ticks start;
  /// How long the holder has waited for other locks meanwhile, and for which the longest.
  Ticks nested_wait;
  Ref<Group> nested_group;
  /// How many holds this one stands for; zero if it is not in the sample.
  std::uint32_t weight;
  std::uint32_t relocks;

  [[nodiscard]] std::uint64_t first_beat() const {
    return beat == kDetailed ? detailed_beat : beat;
  }
  void make_detailed() {
    detailed_beat = first_beat();
    beat = kDetailed;
  }
};
static_assert(sizeof(Hold) == kCacheLine);

/// A thread's latest wait. It stays here after its end until the thread has released a lock, so
/// that the bookkeeping does not lengthen a critical section.
struct Wait {
  enum class Phase : std::uint32_t { none, waiting, acquired, timed_out };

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
  std::uint8_t has_deadline;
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

/// The latest events of a timeline, written by one thread at a time. `slots` events follow it, of
/// which the next to be written is never valid: a reader checks `written` again after copying them.
struct Ring {
  struct Event {
    enum Trait : std::uint8_t {
      kHold = 1,
      kShared = 2,
      kStartUnknown = 4,
      kTimedOut = 8,
      kOpen = 16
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
  };
  Shared<std::uint64_t> written;
  std::uint64_t slots;
};
static_assert(sizeof(Ring::Event) == 48);

/// Zero unless a timeline is kept.
struct Timeline {
  std::uint64_t is_kept;
  std::uint64_t shortest_ns;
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
  static constexpr std::size_t kHoldSlots = 16;

  std::array<Hold, kHoldSlots> holds;
  Wait wait;
  Ref<Thread> next;
  Shared<Ref<WaitLog>> log;
  Shared<Ref<Ring>> ring;
  Shared<Ref<Site>> sites;
  Shared<Ref<Sum>> sums;
  /// Holds whose slot was taken: a table of 2^n, with n in the low byte and its Ref above.
  Shared<std::uint64_t> more_holds;
  ThreadLife life;
  /// The sum of earlier users that Header::ended_threads had no room for. `serial` is their number.
  ThreadLife predecessors;

  /// Tells this thread's waits from those of the record's earlier users. Once ended threads are no
  /// longer listed it is zero, so that memory does not grow with their number.
  [[nodiscard]] std::uint32_t tag() const {
    return predecessors.serial == 0 ? static_cast<std::uint32_t>(life.serial) : 0;
  }
};

// ---- The process

/// A clock that costs the program one load: the reporter advances it. A hold that sees it change
/// was long, so none of those is missed even when few holds are timed.
struct Beat {
  static constexpr std::int64_t kPeriodNs = 2'000'000;
  static constexpr std::size_t kRemembered = 256;

  /// The time of the latest beat, with its number in place of the low byte.
  alignas(kCacheLine) Shared<std::uint64_t> latest;
  /// Until a thread skips a hold, the reporter beats slowly.
  alignas(kCacheLine) Shared<std::uint32_t> wanted;
  std::array<Shared<std::uint64_t>, kRemembered> history;

  void advance(Ticks now) {
    const std::uint64_t number = (latest.load() + 1) % kRemembered;
    const std::uint64_t beat = now.bits() / kRemembered * kRemembered + number;
    history[number].store(beat);
    latest.release(beat);
  }
};

enum class Ending : std::uint32_t { unknown, exited, exec };

/// How the program asks for its report. `stage` is a futex.
struct Handshake {
  enum class Stage : std::uint32_t { running, requested, done, abandoned };

  Shared<Stage> stage;
  /// The reporter's id while it lives: a robust futex, which the kernel marks when it dies.
  Shared<std::uint32_t> reporter;
  /// Advances while the reporter is working on the report.
  Shared<std::uint32_t> pulse;
  /// Advances whenever the figures so far are asked for.
  Shared<std::uint32_t> interim_requests;
  Ending ending;
  std::int32_t exit_status;
  /// Set when this reporter replaces one that died.
  std::uint32_t restarted;
  std::uint32_t took_lock;
  /// On the real clock, like Process::started. All other times are on the Window's.
  Ticks ended;
};

/// What could not be recorded.
struct Losses {
  Shared<std::uint64_t> calls;
  Shared<std::uint64_t> figures;
  Shared<std::uint64_t> stacks;
  /// errno from the system, if it refused memory before the cap was reached.
  Shared<std::uint32_t> system_error;
};

struct Process {
  std::int32_t pid;
  /// The process that loaded the library, which differs from `pid` after a fork, and its parent.
  std::int32_t image_pid;
  std::int32_t image_parent;
  std::uint32_t forked_from_recording;
  std::int64_t image_started_realtime_ns;
  ClockReading started;
  ClockSource clock;
  std::uint32_t cpus;
  /// The program's descriptor that the reporter has a copy of, or -1.
  std::int32_t destination;
  Ref<Text> name;
  Ref<Text> directory;
};

struct Header {
  std::uint64_t tag;
  std::uint64_t capacity;
  Process process;
  Handshake handshake;
  Beat beat;
  alignas(kCacheLine) Window window;
  alignas(kCacheLine) Shared<std::uint64_t> used;
  Shared<std::uint64_t> threads_started;
  Shared<Ref<Thread>> threads;
  Shared<Ref<ThreadLife>> ended_threads;
  Shared<Ref<Module>> modules;
  alignas(kCacheLine) Losses losses;
  Timeline timeline;
  alignas(kCacheLine) WallTime wall;
};

/// "mutrace" and a byte that changes with the layout. Raise the revision for a change of meaning.
inline constexpr std::uint64_t kRevision = 3;
inline constexpr std::uint64_t kTag =
    0x0065'6361'7274'756d |
    (kRevision + (sizeof(Header) + sizeof(Thread) * 3 + sizeof(Module) * 5 + sizeof(Sum) * 7) / 8)
        << 56;

/// The reporter's descriptors when it starts, and its first argument.
inline constexpr int kArenaDescriptor = 0;
inline constexpr int kDestinationDescriptor = 1;
inline constexpr int kProcessDescriptor = 2;  // a pidfd, where the kernel has them
inline constexpr const char* kReporterArgument = "--be-reporter";

}  // namespace mutrace::layout
