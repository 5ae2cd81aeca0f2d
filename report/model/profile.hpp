#pragma once

// The data model, which is all that a saved profile holds.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/model/finding.hpp"
#include "report/model/lock.hpp"

namespace mutrace {

struct Frame {
  /// Demangled and whole. Empty if unknown, as are `file` and `line`.
  std::string function;
  std::string file;
  std::uint32_t line = 0;
  std::string module;
  /// What addr2line takes: an address inside the call, as the module's file has it.
  std::uint64_t offset = 0;
  /// The same in the process, and from the start of the function.
  std::uint64_t address = 0;
  std::uint64_t symbol_offset = 0;
  bool inlined = false;
  /// The text of the line, for frames that the report points to.
  std::string source;
  /// Of the C library, which is a part of the module.
  bool in_static_libc = false;
  /// Its function had gone on to the next by a jump, and so was not on the stack.
  bool is_tail_call = false;
  /// Of a function without a name: it is small, and only takes, releases or initializes a lock.
  bool only_wraps = false;
  /// Where the linker has made one of several functions, and the caller does not tell which it was.
  std::vector<std::string> folded = {};

  /// Whether it ends the frames at one address of the recorded stack.
  [[nodiscard]] bool was_recorded() const { return !inlined && !is_tail_call; }

  static void fields(auto&& io, auto&... frame) {
    io({"function"}, frame.function...);
    io({"file"}, frame.file...);
    io({"line"}, frame.line...);
    io({"module"}, frame.module...);
    io({"offset"}, frame.offset...);
    io({"address"}, Hex{frame.address}...);
    io({"symbol_offset"}, frame.symbol_offset...);
    io({"inlined", kIfSet}, frame.inlined...);
    io({"source", kIfSet}, frame.source...);
    io({"static_libc", kIfSet}, frame.in_static_libc...);
    io({"tail_call", kIfSet}, frame.is_tail_call...);
    io({"only_wraps", kIfSet}, frame.only_wraps...);
    io({"folded", kIfSet}, frame.folded...);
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

  static void fields(auto&& io, auto&... thread) {
    io({"tid"}, thread.tid...);
    io({"name"}, thread.name...);
    io({"instances"}, thread.instances...);
    io({"life_ns"}, thread.life...);
    io({"wait_ns"}, thread.wait...);
    io({"waits"}, thread.waits...);
  }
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
  /// The sampler found it under way: it may be older, and a hold's stack is where its thread was
  /// seen.
  bool is_sampled = false;
  /// A hold whose thread has ended. If its id is not known, `tid` is zero.
  bool is_abandoned = false;
  /// Among the lock's paths.
  std::uint32_t path = 0;

  static void fields(auto&& io, auto&... pending) {
    io({"tid"}, pending.tid...);
    io({"thread_name"}, pending.thread_name...);
    io({"lock", kRequired}, pending.lock...);
    io({"address"}, Hex{pending.address}...);
    io({"shared"}, pending.shared...);
    io({"has_deadline"}, pending.has_deadline...);
    io({"stack", kRequired}, pending.stack...);
    io({"length_ns"}, pending.length...);
    io({"sampled", kIfSet}, pending.is_sampled...);
    io({"abandoned", kIfSet}, pending.is_abandoned...);
    io({"path", kIfSet}, pending.path...);
  }
};

struct DeadlockStep {
  Pending wait;
  /// A hold, or for a reader queued behind a writer, that writer's wait.
  Pending obstacle;
  bool obstacle_is_wait = false;

  static void fields(auto&& io, auto&... step) {
    io({"wait", kRequired}, step.wait...);
    io({"obstacle", kRequired}, step.obstacle...);
    io({"obstacle_is_wait"}, step.obstacle_is_wait...);
  }
};

/// Each step's thread waits for what the next step's thread holds, and the last for the first.
using Deadlock = std::vector<DeadlockStep>;

/// What is known of a timeline beside its tracks and events.
struct Timeline {
  /// Shorter waits were left out.
  Nanoseconds shortest{};
  std::uint64_t overwritten = 0;
  /// For want of memory.
  std::uint64_t lost = 0;
  /// No event that ended after this was overwritten.
  Nanoseconds complete_from{};

  static void fields(auto&& io, auto&... timeline) {
    io({"shortest_ns", kLargest}, timeline.shortest...);
    io({"overwritten", kAdds}, timeline.overwritten...);
    io({"lost", kAdds}, timeline.lost...);
    io({"complete_from_ns", kLargest}, timeline.complete_from...);
  }
};

struct Track {
  std::int32_t pid = 0;
  std::int32_t tid = 0;
  std::string name;

  static void fields(auto&& io, auto&... track) {
    io({"pid"}, track.pid...);
    io({"tid"}, track.tid...);
    io({"name"}, track.name...);
  }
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
  /// Among the lock's paths.
  std::uint32_t path = 0;

  [[nodiscard]] Nanoseconds end() const { return start + length; }

  static void fields(auto&& io, auto&... event) {
    io({"kind", kRequired}, event.kind...);
    io({"track", kRequired}, event.track...);
    io({"lock", kRequired}, event.lock...);
    io({"address"}, Hex{event.address}...);
    io({"start_ns", kRequired}, event.start...);
    io({"length_ns", kRequired}, event.length...);
    io({"stack"}, event.stack...);
    io({"released_at", kIfSet}, event.released_at...);
    io({"shared", kIfSet}, event.shared...);
    io({"start_unknown", kIfSet}, event.start_unknown...);
    io({"timed_out", kIfSet}, event.timed_out...);
    io({"open", kIfSet}, event.open...);
    io({"path", kIfSet}, event.path...);
  }
};

struct Module {
  enum class Symbols { lines, names, none, file_changed, file_missing };
  /// Why it has fewer names than it was built with, and the file that is at fault.
  struct Hindrance {
    enum class Kind { dwz_missing, dwo_missing, dwp_unreadable, zstd_unreadable, file_gone };
    Kind kind{};
    std::string file;

    static void fields(auto&& io, auto&... hindrance) {
      io({"kind", kRequired}, hindrance.kind...);
      io({"file"}, hindrance.file...);
    }
  };

  std::string path;
  std::string build_id;
  Symbols symbols{};
  bool is_program = false;
  std::optional<Hindrance> hindrance = {};

  static void fields(auto&& io, auto&... module) {
    io({"path"}, module.path...);
    io({"build_id"}, module.build_id...);
    io({"symbols"}, module.symbols...);
    io({"is_program", kIfSet}, module.is_program...);
    io({"hindrance", kIfSet}, module.hindrance...);
  }
};

struct Ending {
  enum class Kind { unknown, running, exited, killed, exec };
  Kind kind{};
  /// The exit status or the signal.
  int code = 0;

  static void fields(auto&& io, auto&... ending) {
    io({"kind"}, ending.kind...);
    io({"code"}, ending.code...);
  }
};

/// What keeps the figures from being whole.
struct Losses {
  std::uint64_t calls = 0;
  std::uint64_t figures = 0;
  std::uint64_t stacks = 0;
  std::uint64_t damaged_records = 0;
  /// Of a recording in a file that is cut short.
  std::uint64_t missing_bytes = 0;
  /// Its recording took the place of that of another process of its run.
  bool replaced_recording = false;
  std::uint64_t memory_used = 0;
  std::uint64_t memory_cap = 0;
  std::string system_error;
  bool reporter_restarted = false;
  /// The time for which long holds may have been missed, as the reporter did not run.
  Nanoseconds unwatched{};
  /// To save memory: the rows that were put together, and the stacks that lost their outer frames.
  std::uint64_t folded_rows = 0;
  std::uint64_t shortened_stacks = 0;

  /// Whether any amount of waiting may be missing from the figures.
  [[nodiscard]] bool may_hide_waiting() const {
    return calls > 0 || figures > 0 || damaged_records > 0 || missing_bytes > 0;
  }

  static void fields(auto&& io, auto&... losses) {
    io({"calls", kAdds}, losses.calls...);
    io({"figures", kAdds}, losses.figures...);
    io({"stacks", kAdds}, losses.stacks...);
    io({"damaged_records", kAdds}, losses.damaged_records...);
    io({"missing_bytes", kIfSet | kAdds}, losses.missing_bytes...);
    io({"replaced_recording", kIfSet | kAdds}, losses.replaced_recording...);
    io({"memory_used", kLargest}, losses.memory_used...);
    io({"memory_cap", kLargest}, losses.memory_cap...);
    io({"system_error", kAdds}, losses.system_error...);
    io({"reporter_restarted", kAdds}, losses.reporter_restarted...);
    io({"unwatched_ns", kIfSet | kAdds}, losses.unwatched...);
    io({"folded_rows", kIfSet | kAdds}, losses.folded_rows...);
    io({"shortened_stacks", kIfSet | kAdds}, losses.shortened_stacks...);
  }
};

/// How well the sampler could look for the waits that no recorded call shows.
struct Sampling {
  /// `absent` is for a profile from a version that had no sampler.
  enum class State { working, turned_off, no_reporter, refused, absent };
  State state{};
  /// The system's words for a refusal.
  std::string error;
  /// The time with several threads for which it did not look.
  Nanoseconds missed{};
  /// Where the threads were too many for one round: the longest that it took to look at all.
  Nanoseconds slowest_sweep{};
  TimerRefusal timer_refusal{};
  /// For which a signal or a debugger kept an attached process stopped.
  Nanoseconds stopped{};

  static void fields(auto&& io, auto&... sampling) {
    io({"state"}, sampling.state...);
    io({"error", kIfSet | kAdds}, sampling.error...);
    io({"missed_ns", kAdds}, sampling.missed...);
    io({"slowest_sweep_ns", kIfSet | kLargest}, sampling.slowest_sweep...);
    io({"timer_refusal"}, sampling.timer_refusal...);
    io({"stopped_ns", kIfSet | kAdds}, sampling.stopped...);
  }
};

struct Profile {
  std::string program;
  std::int32_t pid = 0;
  /// More than 1 in a merged profile, where `program`, `pid` and `ending` are the first one's.
  std::uint64_t processes = 1;
  Ending ending;
  /// Since 1970; zero if unknown.
  std::uint64_t started_ms = 0;
  /// Likewise for the first process of its run, where a run has written it to a file.
  std::uint64_t run_started_ms = 0;
  /// The time that the figures cover, and the rest of the process's life.
  Nanoseconds runtime{};
  Nanoseconds left_out{};
  /// Whether recording was paused at the end.
  bool is_paused = false;
  /// It was watched from outside, without the library. Its start and life are the watch's.
  bool is_attached = false;
  /// The width of a step in each lock's `over_time`.
  Nanoseconds step{};
  /// The user's patterns when the locks were named.
  std::string wrappers;
  /// What the profile has been narrowed to, a sentence each.
  std::vector<std::string> narrowed_to;
  /// What MUTRACE_AS_LOCK named in vain. It is not saved.
  std::vector<std::string> unmatched_as_lock;
  /// Debug files were looked for when it was read. Nor is this saved.
  bool symbols_were_sought = false;
  std::uint64_t thread_count = 0;
  std::uint32_t cpus = 0;
  /// While a thread waited for a lock: how many were ready to run at once, and how many thousandths
  /// of a CPU they were allowed. Zero if that was not sampled.
  std::uint32_t runnable_threads = 0;
  std::uint32_t usable_millicpus = 0;
  bool tracked_real_time = false;
  /// The time with at least one thread waiting for a lock.
  Nanoseconds wall{};
  bool wall_estimated = false;
  Losses losses;
  Sampling sampling;

  /// Locks first, most waited for first; then the other kinds.
  std::vector<Lock> locks;
  /// In the order of their locks.
  std::vector<Finding> findings;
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

  /// False also where that was not sampled.
  bool had_cpu_for_each_thread() const {
    return usable_millicpus > 0 && runnable_threads <= usable_millicpus / 1000;
  }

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
  [[nodiscard]] bool is_wait_estimated() const;

  static void fields(auto&& io, auto&... profile) {
    io({"pid"}, profile.pid...);
    io({"program"}, profile.program...);
    io({"processes", kAdds}, profile.processes...);
    io({"ending"}, profile.ending...);
    io({"started_ms"}, profile.started_ms...);
    io({"run_started_ms", kIfSet}, profile.run_started_ms...);
    io({"runtime_ns"}, profile.runtime...);
    io({"left_out_ns"}, profile.left_out...);
    io({"paused", kIfSet}, profile.is_paused...);
    io({"attached", kIfSet | kAdds}, profile.is_attached...);
    io({"step_ns"}, profile.step...);
    io({"thread_count", kAdds}, profile.thread_count...);
    io({"cpus", kLargest}, profile.cpus...);
    io({"runnable_threads", kIfSet | kLargest}, profile.runnable_threads...);
    io({"usable_millicpus", kIfSet | kLargest}, profile.usable_millicpus...);
    io({"tracked_real_time", kAdds}, profile.tracked_real_time...);
    io({"wrappers", kIfSet}, profile.wrappers...);
    io({"narrowed_to", kIfSet}, profile.narrowed_to...);
    io({"wait_ns", kDerived}, profile.wait()...);
    io({"wait_estimated", kDerived}, profile.is_wait_estimated()...);
    io({"waited_wall_ns"}, profile.wall...);
    io({"waited_wall_estimated", kAdds}, profile.wall_estimated...);
    io({"losses", kAdds}, profile.losses...);
    io({"sampling", kAdds}, profile.sampling...);
    io({"timeline", kIfSet | kAdds}, profile.timeline...);
    io({"locks", kByHand}, profile.locks...);
    io({"findings", kLong | kDerived}, profile.findings...);
    io({"threads", kLong | kAdds}, profile.threads...);
    io({"open_waits", kLong | kAdds}, profile.open_waits...);
    io({"open_holds", kLong | kAdds}, profile.open_holds...);
    io({"cycles", kLong | kAdds}, profile.deadlocks...);
    io({"modules", kLong}, profile.modules...);
    io({"tracks", kLong | kAdds}, profile.tracks...);
    io({"events", kLong | kAdds}, profile.events...);
  }
};

/// Calls `visit` on each row's paths, and then on the row.
void for_each_row(auto& profile, const auto& visit) {
  for (auto& row : profile.locks) {
    for (auto& path : row.paths) visit(path);
    visit(row);
  }
}

}  // namespace mutrace
