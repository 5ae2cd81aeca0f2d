#pragma once

// The data model: all that a renderer may look at, and all that a saved profile holds.

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mutrace {

using Nanoseconds = std::chrono::duration<std::uint64_t, std::nano>;

/// `part` as a fraction of `whole`; 0 if there is no whole.
inline double share_of(Nanoseconds part, Nanoseconds whole) {
  return whole.count() == 0
             ? 0
             : static_cast<double>(part.count()) / static_cast<double>(whole.count());
}

inline Nanoseconds mean_of(Nanoseconds total, std::uint64_t count) {
  return count == 0 ? Nanoseconds{} : total / count;
}

inline Nanoseconds scaled(Nanoseconds length, double factor) {
  constexpr double kLargest = 1e19;
  const double result = static_cast<double>(length.count()) * factor;
  return Nanoseconds(static_cast<std::uint64_t>(result < kLargest ? result : kLargest));
}

/// `whole` less `part`, or zero.
template <typename T>
constexpr T less(T whole, T part) {
  return whole > part ? whole - part : T{};
}

struct Frame {
  /// Demangled and whole. Empty if unknown, as are `file` and `line`.
  std::string function;
  std::string file;
  std::uint32_t line = 0;
  std::string module;
  /// What addr2line takes: an address inside the call, as the module's file has it.
  std::uint64_t offset = 0;
  /// The same in the process, and from the start of the enclosing symbol.
  std::uint64_t address = 0;
  std::uint64_t symbol_offset = 0;
  bool inlined = false;
  /// The text of the line, for frames that the report points to.
  std::string source;
};

enum class FrameId : std::uint32_t {};
/// Innermost first.
using Stack = std::vector<FrameId>;
/// Stack 0 is the empty one, which stands for unknown.
enum class StackId : std::uint32_t { unknown };
/// A position in Profile::locks.
enum class LockId : std::uint32_t {};
/// A position in Profile::threads.
enum class ThreadId : std::uint32_t {};
/// A position in Profile::tracks.
enum class TrackId : std::uint32_t {};

template <typename Id>
constexpr std::size_t position(Id id) {
  return static_cast<std::size_t>(id);
}

/// Lengths in bins of a quarter of a doubling. Each bin keeps its sum, and so its mean.
class Histogram {
 public:
  struct Bin {
    std::uint64_t count = 0;
    Nanoseconds total{};
  };

  void add(std::uint64_t count, Nanoseconds total);
  void add(const Histogram& other);
  [[nodiscard]] Nanoseconds quantile(double fraction) const;
  [[nodiscard]] const std::map<int, Bin>& bins() const { return bins_; }

 private:
  std::map<int, Bin> bins_;
};

struct Waiter {
  StackId stack{};
  std::uint64_t count = 0;
  Nanoseconds wait{};
};

/// One thread's part of a Waiter, in one mode.
struct ThreadWaits {
  ThreadId thread{};
  StackId stack{};
  bool shared = false;
  /// Those that are neither contended acquisitions nor timeouts are still open.
  std::uint64_t count = 0;
  std::uint64_t contended = 0;
  std::uint64_t timeouts = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};
};

/// Waiting by the number of the Profile::step in which it happened. Empty steps are left out.
using Series = std::map<std::uint32_t, Nanoseconds>;

struct Holder {
  /// At release.
  StackId stack{};
  StackId acquired_at{};
  std::uint64_t count = 0;
  /// The waiting that these holds caused.
  Nanoseconds wait{};
  /// Of all holds begun at `acquired_at`, waited for or not.
  Nanoseconds mean_hold{};
};

struct Trier {
  StackId stack{};
  std::uint64_t failed = 0;
  /// At the same call.
  std::uint64_t succeeded = 0;
};

/// Waiting that a lock's holders caused while they themselves waited for another.
struct Link {
  LockId lock{};
  Nanoseconds wait{};
};

struct Misuse {
  enum class Kind { unlock_of_free, unlock_by_other, destroy_of_held };
  Kind kind{};
  StackId stack{};
  std::uint64_t count = 0;
};

template <typename T>
Nanoseconds total_wait(const std::vector<T>& items) {
  Nanoseconds total{};
  for (const T& item : items) total += item.wait;
  return total;
}

/// The figures of one mode, exclusive or shared.
struct Usage {
  std::uint64_t acquired = 0;
  std::uint64_t contended = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};
  Nanoseconds hold{};
  Nanoseconds hold_max{};
};

/// What only condition variables, semaphores and barriers have.
struct Wakes {
  std::uint64_t signals = 0;
  std::uint64_t broadcasts = 0;
  /// Signals that found nobody asleep.
  std::uint64_t unheard = 0;
  /// Sleeps begun beside another, and the spells with two or more sleepers.
  std::uint64_t crowded_waits = 0;
  Nanoseconds crowded{};
  Nanoseconds crowded_max{};
};

/// One lock, or all unnamed locks of one origin. Also a condition variable, semaphore or barrier,
/// whose `acquired` counts calls, and `contended` those that slept and did not time out.
struct Lock {
  enum class Kind { mutex, rwlock, spinlock, custom, condition, semaphore, barrier };
  enum class Variety {
    plain,
    recursive,
    error_checking,
    adaptive,
    prefers_readers,
    prefers_writers,
    prefers_writers_nonrecursive
  };
  enum class Protocol { none, inherit, protect };
  enum class Naming { origin, variable, given };

  struct Member {
    std::string name;
    std::uint64_t address = 0;
    Nanoseconds wait{};
  };

  /// In order of first appearance.
  std::uint64_t id = 0;
  std::string name;
  Naming naming{};
  /// For a variable: the source file that defines it, if known.
  std::string defined_in;
  Kind kind{};
  Variety variety{};
  Protocol protocol{};
  bool robust = false;
  bool process_shared = false;
  bool real_time_use = false;
  bool normal_use = false;
  /// Of the first instance.
  std::uint64_t address = 0;
  StackId origin{};
  bool origin_is_init = false;
  std::uint64_t instances = 0;
  std::uint64_t destroyed = 0;

  Usage exclusive;
  Usage shared;
  std::uint64_t owner_changes = 0;
  std::uint64_t failed_tries = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t open_waits = 0;
  std::uint64_t open_holds = 0;
  Nanoseconds wall{};
  bool wall_estimated = false;
  bool hold_estimated = false;
  Histogram waits;
  Histogram holds;
  Series over_time;
  Wakes wakes;

  std::vector<Waiter> waiters;
  std::vector<ThreadWaits> waits_by_thread;
  std::vector<Holder> holders;
  std::vector<Trier> triers;
  std::vector<Link> holders_waited_for;
  std::vector<Misuse> misuse;
  /// Of several instances, the one waited for most.
  std::optional<Member> hottest;

  [[nodiscard]] bool is_lock() const { return kind < Kind::condition; }
  [[nodiscard]] std::uint64_t acquired() const { return exclusive.acquired + shared.acquired; }
  [[nodiscard]] std::uint64_t contended() const { return exclusive.contended + shared.contended; }
  [[nodiscard]] std::uint64_t wait_count() const { return contended() + timeouts + open_waits; }
  [[nodiscard]] Nanoseconds wait() const { return exclusive.wait + shared.wait; }
  [[nodiscard]] Nanoseconds wait_max() const {
    return std::max(exclusive.wait_max, shared.wait_max);
  }
  [[nodiscard]] Nanoseconds hold() const { return exclusive.hold + shared.hold; }
  [[nodiscard]] Nanoseconds hold_max() const {
    return std::max(exclusive.hold_max, shared.hold_max);
  }
};

struct Thread {
  std::int32_t tid = 0;
  std::string name;
  /// More than 1 for the ended threads that were too many to list.
  std::uint64_t instances = 1;
  Nanoseconds life{};
  Nanoseconds wait{};
  std::uint64_t waits = 0;
};

/// A wait or hold that was going on when the report was made.
struct Pending {
  std::int32_t tid = 0;
  std::string thread_name;
  LockId lock{};
  std::uint64_t address = 0;
  bool shared = false;
  bool has_deadline = false;
  /// Where the thread waits, or where it acquired.
  StackId stack{};
  Nanoseconds length{};
};

/// Each step's thread waits for what the next step's thread holds, and the last for the first.
struct Deadlock {
  struct Step {
    Pending wait;
    /// A hold, or for a reader queued behind a writer, that writer's wait.
    Pending obstacle;
    bool obstacle_is_wait = false;
  };
  std::vector<Step> steps;
};

/// What is known of a timeline beside its tracks and events.
struct Timeline {
  /// Shorter waits were left out.
  Nanoseconds shortest{};
  std::uint64_t overwritten = 0;
  /// For want of memory.
  std::uint64_t lost = 0;
  /// No event that ended after this was overwritten.
  Nanoseconds complete_from{};
};

struct Track {
  std::int32_t pid = 0;
  std::int32_t tid = 0;
  std::string name;
};

/// A wait, or a hold that made another thread wait.
struct Event {
  enum class Kind { wait, hold };

  Kind kind{};
  TrackId track{};
  LockId lock{};
  std::uint64_t address = 0;
  /// On CLOCK_MONOTONIC.
  Nanoseconds start{};
  Nanoseconds length{};
  /// Of the wait, or at acquisition and at release.
  StackId stack{};
  StackId released_at{};
  bool shared = false;
  /// A hold that was not timed, and is drawn from its first waiter's arrival.
  bool start_unknown = false;
  bool timed_out = false;
  bool open = false;

  [[nodiscard]] Nanoseconds end() const { return start + length; }
};

struct Module {
  enum class Symbols { lines, names, none, file_changed, file_missing };
  std::string path;
  std::string build_id;
  Symbols symbols{};
};

struct Ending {
  enum class Kind { unknown, running, exited, killed, exec };
  Kind kind{};
  /// The exit status or the signal.
  int code = 0;
};

/// What keeps the figures from being whole.
struct Losses {
  std::uint64_t calls = 0;
  std::uint64_t figures = 0;
  std::uint64_t stacks = 0;
  std::uint64_t damaged_records = 0;
  std::uint64_t memory_used = 0;
  std::uint64_t memory_cap = 0;
  std::string system_error;
  bool reporter_restarted = false;
};

struct Profile {
  std::string program;
  std::int32_t pid = 0;
  /// More than 1 in a merged profile, where `program`, `pid` and `ending` are the first one's.
  std::uint64_t processes = 1;
  Ending ending;
  /// Since 1970; zero if unknown.
  std::uint64_t started_ms = 0;
  /// The time that the figures cover, and the rest of the process's life.
  Nanoseconds runtime{};
  Nanoseconds left_out{};
  /// Whether recording was paused at the end.
  bool is_paused = false;
  /// The width of a step in each lock's `over_time`.
  Nanoseconds step{};
  /// The user's patterns when the locks were named.
  std::string wrappers;
  /// What the profile has been narrowed to, a sentence each.
  std::vector<std::string> narrowed_to;
  std::uint64_t thread_count = 0;
  std::uint32_t cpus = 0;
  bool tracked_real_time = false;
  /// The time with at least one thread waiting for a lock.
  Nanoseconds wall{};
  bool wall_estimated = false;
  Losses losses;

  /// Locks first, most waited for first; then the other kinds.
  std::vector<Lock> locks;
  std::vector<Thread> threads;
  std::vector<Pending> open_waits;
  std::vector<Pending> open_holds;
  std::vector<Deadlock> deadlocks;
  std::optional<Timeline> timeline;
  std::vector<Track> tracks;
  std::vector<Event> events;
  std::vector<Frame> frames;
  std::vector<Stack> stacks{Stack{}};
  std::vector<Module> modules;

  const Frame& operator[](FrameId id) const { return frames[position(id)]; }
  const Stack& operator[](StackId id) const { return stacks[position(id)]; }
  const Lock& operator[](LockId id) const { return locks[position(id)]; }
  const Thread& operator[](ThreadId id) const { return threads[position(id)]; }
  const Track& operator[](TrackId id) const { return tracks[position(id)]; }
  Frame& operator[](FrameId id) { return frames[position(id)]; }
  Stack& operator[](StackId id) { return stacks[position(id)]; }
  Lock& operator[](LockId id) { return locks[position(id)]; }

  /// Summed over threads and locks.
  [[nodiscard]] Nanoseconds wait() const;
};

}  // namespace mutrace
