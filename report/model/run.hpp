#pragma once

// What is known of a run beside its rows and its code.

#include <string>
#include <vector>

#include "preload/common/kinds.hpp"
#include "report/model/entries.hpp"
#include "report/model/fields.hpp"
#include "report/model/open_ends.hpp"

namespace mutrace {

struct Thread {
  std::int32_t tid = 0;
  std::string name;
  /// More than 1 for the ended threads that were too many to list.
  std::uint64_t instances = 1;
  Nanoseconds life{};
  Nanoseconds wait{};
  std::uint64_t waits = 0;

  /// Samples give a thread waiting, but no waits.
  [[nodiscard]] Time waited() const {
    return {wait, waits > 0 ? Certainty::exact : Certainty::estimated};
  }
  [[nodiscard]] Count wait_count() const {
    return {waits, waits > 0 ? Certainty::exact : Certainty::unknown};
  }

  static void fields(auto&& io, auto&... thread) {
    io({"tid"}, thread.tid...);
    io({"name"}, thread.name...);
    io({"instances"}, thread.instances...);
    io({"life_ns"}, thread.life...);
    io({"wait_ns"}, thread.wait...);
    io({"waits"}, thread.waits...);
  }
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

/// The file in which a runtime names the code that it has generated.
struct PerfMap {
  enum class State { read, foreign, stale, too_large };

  std::string file;
  State state{};
  std::uint64_t bad_lines = 0;
  /// The addresses on stacks that other code has had too, and that therefore have no name.
  std::uint64_t reused = 0;
  /// Of a map that is written all at once: how long before it was read.
  Nanoseconds age{};

  static void fields(auto&& io, auto&... map) {
    io({"file"}, map.file...);
    io({"state", kRequired}, map.state...);
    io({"bad_lines", kIfSet}, map.bad_lines...);
    io({"reused", kIfSet}, map.reused...);
    io({"age_ns", kIfSet}, map.age...);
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
  bool is_go = false;
  /// Of the one that stands for all generated code.
  std::optional<PerfMap> perf_map = {};

  static void fields(auto&& io, auto&... module) {
    io({"path"}, module.path...);
    io({"build_id"}, module.build_id...);
    io({"symbols"}, module.symbols...);
    io({"is_program", kIfSet}, module.is_program...);
    io({"hindrance", kIfSet}, module.hindrance...);
    io({"is_go", kIfSet}, module.is_go...);
    io({"perf_map", kIfSet}, module.perf_map...);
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
  /// `absent` if what recorded the run had no sampler.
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
  /// At the end: for how long no thread had kept running, and for how long each had been in a wait
  /// that only another of them could end.
  Nanoseconds calm{};
  Nanoseconds halted{};

  static void fields(auto&& io, auto&... sampling) {
    io({"state"}, sampling.state...);
    io({"error", kIfSet | kAdds}, sampling.error...);
    io({"missed_ns", kLargest}, sampling.missed...);
    io({"slowest_sweep_ns", kIfSet | kLargest}, sampling.slowest_sweep...);
    io({"timer_refusal"}, sampling.timer_refusal...);
    io({"stopped_ns", kIfSet | kAdds}, sampling.stopped...);
    io({"halted_ns", kIfSet | kLargest}, sampling.halted...);
  }
};

/// What was measured of the threads' lives, beside the waits and the sleep that have rows.
struct Clocks {
  Nanoseconds lives{};
  Nanoseconds on_cpu{};
  /// Runnable, but on no CPU. Like `on_cpu`, it takes in parts of waits.
  Nanoseconds delayed{};
  /// In a wait for input, for a timer or for a thread's end.
  Nanoseconds resting{};
  /// What that and the rows of sleep have in common with the waits for locks.
  Nanoseconds inside_waits{};
  /// Summed over the CPUs that the process may use.
  bool knows_idle_cpus = false;
  Nanoseconds idle_cpus{};
  Series idle_cpus_over_time;

  static void fields(auto&& io, auto&... clocks) {
    io({"lives_ns", kAdds}, clocks.lives...);
    io({"on_cpu_ns", kAdds}, clocks.on_cpu...);
    io({"delayed_ns", kAdds}, clocks.delayed...);
    io({"resting_ns", kAdds}, clocks.resting...);
    io({"inside_waits_ns", kAdds}, clocks.inside_waits...);
    io({"knows_idle_cpus"}, clocks.knows_idle_cpus...);
    io({"idle_cpus_ns"}, clocks.idle_cpus...);
    io({"idle_cpus_over_time", kIfSet}, clocks.idle_cpus_over_time...);
  }
};

/// The threads' lives, in parts that do not overlap.
struct ThreadTime {
  Nanoseconds running{};
  Nanoseconds waiting_for_cpu{};
  Nanoseconds lock_wait{};
  Nanoseconds unexplained{};
  Nanoseconds idle{};

  [[nodiscard]] Nanoseconds lives() const {
    return running + waiting_for_cpu + lock_wait + unexplained + idle;
  }

  static void fields(auto&& io, auto&... time) {
    io({"running_ns", kRequired}, time.running...);
    io({"waiting_for_cpu_ns", kRequired}, time.waiting_for_cpu...);
    io({"lock_wait_ns", kRequired}, time.lock_wait...);
    io({"unexplained_ns", kRequired}, time.unexplained...);
    io({"idle_ns", kRequired}, time.idle...);
  }
};

struct Run {
  enum class Verdict { unsure, clear, contended, hung };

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
  /// The descendants that a watch has left out, a sentence each. Nor is this.
  std::vector<std::string> unwatched_processes;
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
  Time wall;
  Losses losses;
  Sampling sampling;
  /// Empty if what recorded the run did not measure them.
  std::optional<Clocks> clocks;
  /// These two are saved for other readers. The stage that judges works them out again.
  std::optional<ThreadTime> thread_time;
  Verdict verdict{};

  std::vector<Thread> threads;
  std::vector<Pending> open_waits;
  std::vector<Pending> open_holds;
  /// Those that lead to a thread which waits for a lock.
  std::vector<Join> joins;
  std::vector<Deadlock> deadlocks;
  std::vector<LockOrder> lock_orders;
  std::optional<Timeline> timeline;
  std::vector<Track> tracks;
  std::vector<Event> events;
  std::vector<Module> modules;

  /// False also where that was not sampled.
  [[nodiscard]] bool had_cpu_for_each_thread() const {
    return usable_millicpus > 0 && runnable_threads <= usable_millicpus / 1000;
  }

  /// Of what follows from watching it at all.
  [[nodiscard]] Certainty certainty() const {
    return is_attached ? Certainty::estimated : Certainty::exact;
  }

  /// Without them, a holder's stack is where it was seen, and not where it took the lock.
  [[nodiscard]] bool knows_lock_calls() const { return !is_attached; }

  const Thread& operator[](ThreadId id) const { return threads[position(id)]; }
  const Track& operator[](TrackId id) const { return tracks[position(id)]; }

  static void fields(auto&& io, auto&... run) {
    io({"pid"}, run.pid...);
    io({"program"}, run.program...);
    io({"processes", kAdds}, run.processes...);
    io({"ending"}, run.ending...);
    io({"started_ms"}, run.started_ms...);
    io({"run_started_ms", kIfSet}, run.run_started_ms...);
    io({"runtime_ns"}, run.runtime...);
    io({"left_out_ns"}, run.left_out...);
    io({"paused", kIfSet}, run.is_paused...);
    io({"attached", kIfSet | kAdds}, run.is_attached...);
    io({"step_ns"}, run.step...);
    io({"thread_count", kAdds}, run.thread_count...);
    io({"cpus", kLargest}, run.cpus...);
    io({"runnable_threads", kIfSet | kLargest}, run.runnable_threads...);
    io({"usable_millicpus", kIfSet | kLargest}, run.usable_millicpus...);
    io({"tracked_real_time", kAdds}, run.tracked_real_time...);
    io({"wrappers", kIfSet}, run.wrappers...);
    io({"narrowed_to", kIfSet}, run.narrowed_to...);
    io({"waited_wall_ns"}, run.wall.length()...);
    io({"waited_wall_estimated", kAdds}, is_estimated(run.wall.certainty)...);
    io({"losses", kAdds}, run.losses...);
    io({"sampling", kAdds}, run.sampling...);
    io({"clocks", kIfSet | kAdds}, run.clocks...);
    io({"thread_time", kIfSet}, run.thread_time...);
    io({"verdict"}, run.verdict...);
    io({"timeline", kIfSet | kAdds}, run.timeline...);
    io({"threads", kLong | kAdds}, run.threads...);
    io({"open_waits", kLong | kAdds}, run.open_waits...);
    io({"open_holds", kLong | kAdds}, run.open_holds...);
    io({"joins", kIfSet | kLong | kAdds}, run.joins...);
    io({"cycles", kLong | kAdds}, run.deadlocks...);
    io({"lock_orders", kIfSet | kLong | kAdds}, run.lock_orders...);
    io({"modules", kLong}, run.modules...);
    io({"tracks", kLong | kAdds}, run.tracks...);
    io({"events", kLong | kAdds}, run.events...);
  }
};

/// Whether so much waiting could hold a run back.
inline bool could_matter(Nanoseconds time, const Run& run) {
  using namespace std::chrono_literals;
  // Any program meets a few locks as its threads start.
  const double share = share_of(time, run.runtime);
  return share >= (time >= 100ms ? 0.01 : time >= 20ms ? 0.05 : 0.25) && time >= 1ms;
}

/// The same of CPU time in lock calls.
inline bool calls_could_matter(Nanoseconds cpu, const Run& run) {
  return share_of(cpu, run.clocks.value_or(Clocks{}).on_cpu) >= 0.1 && could_matter(cpu, run);
}

}  // namespace mutrace
