#pragma once

// The data model: all that a renderer may look at, and all that a saved profile holds.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/profile/lock.hpp"

namespace mutrace {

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
