#pragma once

// Every setting, once. The library, the command line, --help, the manual and the completions all
// read this table, so it uses nothing that the recorder may not.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace mutrace::settings {

enum class Id : std::uint8_t {
  output,
  format,
  view,
  save,
  compact,
  tree,
  max,
  mutex_order,
  locked_min,
  owner_changed_min,
  contended_min,
  read_locked_min,
  read_contended_min,
  cond_order,
  wait_min,
  as_lock,
  excuse,
  wrappers,
  debug_dir,
  debuginfod,
  frames,
  sample_rate,
  no_timers,
  time_every_hold,
  track_rt,
  trap,
  signal,
  only,
  max_memory,
  hash_size,
  no_stamps,
  reporter,
  recording,
  delay,
  duration,
  paused,
  timeline,
  timeline_events,
  timeline_min,
  timeline_trigger,
  lttng,
  pprof_dir,
  pprof_every,
  pprof_keep,
};

enum class Kind : std::uint8_t { toggle, number, bytes, time, choice, path, text };

enum class Topic : std::uint8_t { report, names, recording, window, tracing };

struct Setting {
  Id id;
  Topic topic;
  Kind kind;
  std::string_view variable;
  std::string_view flag;
  std::string_view value_name = {};
  std::string_view fallback = {};
  std::string_view help;
  /// For a choice: the words, separated by spaces.
  std::string_view choices = {};
  std::uint64_t least = 0;
  std::uint64_t most = UINT64_MAX;
};

// clang-format off
inline constexpr std::array kTable{
  Setting{.id = Id::output, .topic = Topic::report, .kind = Kind::path,
          .variable = "MUTRACE_OUTPUT", .flag = "output", .value_name = "FILE",
          .help = "Write the report to FILE instead of stderr. %p stands for the process id."},
  Setting{.id = Id::format, .topic = Topic::report, .kind = Kind::choice,
          .variable = "MUTRACE_FORMAT", .flag = "format", .value_name = "FORMAT", .fallback = "text",
          .help = "The form of the report.",
          .choices = "text classic json pprof folded html timeline"},
  Setting{.id = Id::view, .topic = Topic::report, .kind = Kind::choice,
          .variable = "MUTRACE_VIEW", .flag = "view", .value_name = "VIEW", .fallback = "holders",
          .help = "Whose stacks pprof and folded hold: of those who made others wait, who waited, "
                  "or who slept on what is no lock; or of the work inside the holds.",
          .choices = "holders waiters sleepers inside"},
  Setting{.id = Id::save, .topic = Topic::report, .kind = Kind::path,
          .variable = "MUTRACE_SAVE", .flag = "save", .value_name = "FILE",
          .help = "Also save the profile in FILE, for mutrace report and mutrace diff. %p as in "
                  "--output. A name that ends in .gz is compressed."},
  Setting{.id = Id::compact, .topic = Topic::report, .kind = Kind::toggle,
          .variable = "MUTRACE_COMPACT", .flag = "compact",
          .help = "Write profiles as version 2, which leaves out what is zero or repeated."},
  Setting{.id = Id::tree, .topic = Topic::report, .kind = Kind::toggle,
          .variable = "MUTRACE_TREE", .flag = "tree",
          .help = "Make one report and one profile for the process and all its descendants."},
  Setting{.id = Id::max, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_MAX", .flag = "max", .value_name = "N", .fallback = "10",
          .help = "Give the long report, with N rows in each table; 0 shows all."},
  Setting{.id = Id::mutex_order, .topic = Topic::report, .kind = Kind::choice,
          .variable = "MUTRACE_SUMMARY_MUTEX_ORDER", .flag = "mutex-order", .value_name = "KEY",
          .fallback = "nsec-waited",
          .help = "Rank locks by KEY. The classic format ranks by n-contended unless this is given.",
          .choices = "nsec-waited id n-locked n-read-locked n-contended n-read-contended "
                     "n-owner-changed nsec-locked-total nsec-locked-max nsec-locked-avg "
                     "nsec-read-locked-total nsec-read-locked-max nsec-read-locked-avg "
                     "nsec-contended-total nsec-contended-avg nsec-read-contended-total "
                     "nsec-read-contended-avg"},
  Setting{.id = Id::locked_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_LOCKED_MIN", .flag = "locked-min", .value_name = "N", .fallback = "0",
          .help = "Show only locks acquired at least N times. The classic format's default is 1."},
  Setting{.id = Id::owner_changed_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_OWNER_CHANGED_MIN", .flag = "owner-changed-min", .value_name = "N",
          .fallback = "0",
          .help = "Show only locks that changed owner at least N times. The classic format's "
                  "default is 2."},
  Setting{.id = Id::contended_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_CONTENDED_MIN", .flag = "contended-min", .value_name = "N",
          .fallback = "0",
          .help = "Show only locks with at least N contended acquisitions."},
  Setting{.id = Id::read_locked_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_READ_LOCKED_MIN", .flag = "read-locked-min", .value_name = "N",
          .fallback = "0",
          .help = "Show only locks acquired for reading at least N times."},
  Setting{.id = Id::read_contended_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_READ_CONTENDED_MIN", .flag = "read-contended-min", .value_name = "N",
          .fallback = "0",
          .help = "Show only locks whose readers had to wait at least N times."},
  Setting{.id = Id::cond_order, .topic = Topic::report, .kind = Kind::choice,
          .variable = "MUTRACE_SUMMARY_COND_ORDER", .flag = "cond-order", .value_name = "KEY",
          .fallback = "nsec-wait-total",
          .help = "Rank condition variables by KEY. The classic format ranks by n-wait-contended "
                  "unless this is given.",
          .choices = "id n-wait n-signal n-broadcast n-wait-contended n-signal-contended "
                     "nsec-wait-total nsec-wait-max nsec-wait-avg nsec-wait-contended-total "
                     "nsec-wait-contended-max nsec-wait-contended-avg"},
  Setting{.id = Id::wait_min, .topic = Topic::report, .kind = Kind::number,
          .variable = "MUTRACE_WAIT_MIN", .flag = "wait-min", .value_name = "N", .fallback = "1",
          .help = "Show only condition variables waited on at least N times."},
  Setting{.id = Id::as_lock, .topic = Topic::report, .kind = Kind::text,
          .variable = "MUTRACE_AS_LOCK", .flag = "as-lock", .value_name = "NAMES",
          .help = "Rank these condition variables, semaphores or futexes as locks: their names, or "
                  "functions that sleep on them, with * and ?, separated by commas."},
  Setting{.id = Id::excuse, .topic = Topic::report, .kind = Kind::text,
          .variable = "MUTRACE_EXCUSE", .flag = "excuse", .value_name = "CYCLES",
          .help = "Raise no alarm for these cycles in the order of locks, separated by commas. Each "
                  "is names of its locks or functions, joined by /, with * and ?."},

  Setting{.id = Id::wrappers, .topic = Topic::names, .kind = Kind::text,
          .variable = "MUTRACE_WRAPPERS", .flag = "wrappers", .value_name = "PATTERNS",
          .help = "Your own lock wrappers, to pass over when naming locks and blaming lines: "
                  "function names or module+offset, with * and ?, separated by commas."},
  Setting{.id = Id::debug_dir, .topic = Topic::names, .kind = Kind::path,
          .variable = "MUTRACE_DEBUG_DIR", .flag = "debug-dir", .value_name = "DIRS",
          .help = "Look for debug files and unstripped builds here too, also for a saved profile; "
                  "separate directories with colons."},
  Setting{.id = Id::debuginfod, .topic = Topic::names, .kind = Kind::number,
          .variable = "MUTRACE_DEBUGINFOD", .flag = "debuginfod", .value_name = "SECONDS",
          .fallback = "0",
          .help = "Spend up to SECONDS fetching debug files from the servers in DEBUGINFOD_URLS.",
          .most = 3600},

  Setting{.id = Id::frames, .topic = Topic::recording, .kind = Kind::number,
          .variable = "MUTRACE_FRAMES", .flag = "frames", .value_name = "N", .fallback = "16",
          .help = "Keep N frames of each stack, up to 256.",
          .least = 1},
  Setting{.id = Id::sample_rate, .topic = Topic::recording, .kind = Kind::number,
          .variable = "MUTRACE_SAMPLE_RATE", .flag = "sample-rate", .value_name = "N",
          .fallback = "200",
          .help = "Look N times a second at what holders are doing, and for the waits that cannot "
                  "be recorded, such as those in malloc and stdio; 0 turns that off.",
          .most = 10'000},
  Setting{.id = Id::no_timers, .topic = Topic::recording, .kind = Kind::toggle,
          .variable = "MUTRACE_NO_TIMERS", .flag = "no-timers",
          .help = "Put no perf event on threads that hold locks. Of a running holder, only its "
                  "latest call is then known."},
  Setting{.id = Id::time_every_hold, .topic = Topic::recording, .kind = Kind::toggle,
          .variable = "MUTRACE_TIME_EVERY_HOLD", .flag = "time-every-hold",
          .help = "Time every hold, not a sample of the frequent ones. This slows busy locks down."},
  Setting{.id = Id::track_rt, .topic = Topic::recording, .kind = Kind::toggle,
          .variable = "MUTRACE_TRACK_RT", .flag = "track-rt",
          .help = "Mark locks used by SCHED_FIFO or SCHED_RR threads; they pass every filter."},
  Setting{.id = Id::trap, .topic = Topic::recording, .kind = Kind::toggle,
          .variable = "MUTRACE_TRAP", .flag = "trap",
          .help = "Raise SIGTRAP where a lock is misused, such as unlocking a free mutex."},
  Setting{.id = Id::signal, .topic = Topic::recording, .kind = Kind::choice,
          .variable = "MUTRACE_SIGNAL", .flag = "signal", .value_name = "SIGNAL", .fallback = "none",
          .help = "Report the figures so far whenever the program gets SIGNAL.",
          .choices = "none USR1 USR2 HUP QUIT URG WINCH PWR"},
  Setting{.id = Id::only, .topic = Topic::recording, .kind = Kind::text,
          .variable = "MUTRACE_ONLY", .flag = "only", .value_name = "NAMES",
          .help = "Profile only the programs with these names, separated by commas."},
  Setting{.id = Id::max_memory, .topic = Topic::recording, .kind = Kind::bytes,
          .variable = "MUTRACE_MAX_MEMORY", .flag = "max-memory", .value_name = "SIZE",
          .fallback = "1G",
          .help = "Let the recorder use at most SIZE bytes; takes K, M or G.",
          .least = 256 << 10, .most = std::uint64_t{4} << 30},
  Setting{.id = Id::hash_size, .topic = Topic::recording, .kind = Kind::number,
          .variable = "MUTRACE_HASH_SIZE", .flag = "hash-size", .value_name = "N", .fallback = "128",
          .help = "The starting size of each thread's tables. They grow, so no figure depends on it.",
          .least = 1},
  Setting{.id = Id::no_stamps, .topic = Topic::recording, .kind = Kind::toggle,
          .variable = "MUTRACE_NO_STAMPS", .flag = "no-stamps",
          .help = "Leave the unused bytes of locks alone, and call glibc for every operation. "
                  "Slower, and a std::mutex at a reused address is taken for the old one."},
  Setting{.id = Id::reporter, .topic = Topic::recording, .kind = Kind::path,
          .variable = "MUTRACE_REPORTER", .flag = "reporter", .value_name = "PATH",
          .help = "The mutrace program that makes the report, if it is not beside the library. "
                  "With none, no process is started and the library prints a short table."},
  Setting{.id = Id::recording, .topic = Topic::recording, .kind = Kind::path,
          .variable = "MUTRACE_RECORDING", .flag = "recording", .value_name = "FILE",
          .help = "Keep the recording in FILE, so that mutrace report FILE works even after the "
                  "whole container was killed. %p as in --output."},

  Setting{.id = Id::delay, .topic = Topic::window, .kind = Kind::time,
          .variable = "MUTRACE_DELAY", .flag = "delay", .value_name = "TIME",
          .help = "Start recording TIME after the program starts: 500ms, 10s, 2m."},
  Setting{.id = Id::duration, .topic = Topic::window, .kind = Kind::time,
          .variable = "MUTRACE_DURATION", .flag = "duration", .value_name = "TIME",
          .help = "Record for TIME only. With attach or --pid, watch for TIME and report on that alone.",
          .least = 1},
  Setting{.id = Id::paused, .topic = Topic::window, .kind = Kind::toggle,
          .variable = "MUTRACE_PAUSED", .flag = "paused",
          .help = "Record nothing until mutrace resume."},

  Setting{.id = Id::timeline, .topic = Topic::tracing, .kind = Kind::path,
          .variable = "MUTRACE_TIMELINE", .flag = "timeline", .value_name = "FILE",
          .help = "Write the latest waits and holds to FILE, for Perfetto and speedscope. %p as in "
                  "--output."},
  Setting{.id = Id::timeline_events, .topic = Topic::tracing, .kind = Kind::number,
          .variable = "MUTRACE_TIMELINE_EVENTS", .flag = "timeline-events", .value_name = "N",
          .fallback = "4096",
          .help = "Keep each thread's latest N events, at 48 bytes each.",
          .least = 1, .most = 10'000'000},
  Setting{.id = Id::timeline_min, .topic = Topic::tracing, .kind = Kind::time,
          .variable = "MUTRACE_TIMELINE_MIN", .flag = "timeline-min", .value_name = "TIME",
          .fallback = "1us",
          .help = "Leave out the waits shorter than TIME, and the holds that caused less."},
  Setting{.id = Id::timeline_trigger, .topic = Topic::tracing, .kind = Kind::time,
          .variable = "MUTRACE_TIMELINE_TRIGGER", .flag = "timeline-trigger", .value_name = "TIME",
          .help = "Whenever a wait passes TIME, also write the timeline to a numbered file.",
          .least = 1},
  Setting{.id = Id::lttng, .topic = Topic::tracing, .kind = Kind::toggle,
          .variable = "MUTRACE_LTTNG", .flag = "lttng",
          .help = "Load the module that gives the events to LTTng."},
  Setting{.id = Id::pprof_dir, .topic = Topic::tracing, .kind = Kind::path,
          .variable = "MUTRACE_PPROF_DIR", .flag = "pprof-dir", .value_name = "DIR",
          .help = "Write a pprof file into DIR for each interval, for Pyroscope or Parca to take."},
  Setting{.id = Id::pprof_every, .topic = Topic::tracing, .kind = Kind::time,
          .variable = "MUTRACE_PPROF_EVERY", .flag = "pprof-every", .value_name = "TIME",
          .fallback = "60s",
          .help = "The length of those intervals.",
          .least = 1},
  Setting{.id = Id::pprof_keep, .topic = Topic::tracing, .kind = Kind::number,
          .variable = "MUTRACE_PPROF_KEEP", .flag = "pprof-keep", .value_name = "N", .fallback = "60",
          .help = "Keep the files of the latest N intervals.",
          .least = 1, .most = 1'000'000},
};
// clang-format on

/// The command sets this beside MUTRACE_TREE, so that a program finds its tree even when its
/// ancestors are gone: the first process's id, and what tells it from others with that id.
inline constexpr const char* kTreeVariable = "MUTRACE_TREE_ROOT";

/// The settings that name a file for us to write.
inline constexpr std::array kFiles{Id::output, Id::save, Id::timeline};

constexpr const Setting& describe(Id id) { return kTable[static_cast<std::size_t>(id)]; }

constexpr bool table_follows_ids() {
  for (std::size_t i = 0; i < kTable.size(); ++i) {
    if (static_cast<std::size_t>(kTable[i].id) != i) return false;
  }
  return true;
}
static_assert(table_follows_ids());

}  // namespace mutrace::settings
