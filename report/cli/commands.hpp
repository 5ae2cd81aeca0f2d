#pragma once

// The commands, and the flags that are no settings. Parsing, --help, the manual and the completions
// all read these tables.

#include <array>
#include <cstdint>
#include <string_view>

#include "preload/common/settings/values.hpp"

namespace mutrace {

struct Options;

/// Each returns the exit status, and throws UsageError or another exception with a message.
/// run_command() becomes the program, so signals, the terminal and the exit status are its own.
int run_command(const Options& options);
int report_command(const Options& options);
int attach_command(const Options& options);
int diff_command(const Options& options);
int top_command(const Options& options);
int pause_command(const Options& options);
int resume_command(const Options& options);

inline constexpr int kAboveThreshold = 3;

struct Command {
  std::string_view name;
  std::string_view operands;
  std::string_view help;
  /// The flags of the settings that it takes, separated by spaces.
  std::string_view settings;
  /// Whether it also takes the filters and orders.
  bool selects;
  int (*run)(const Options&);
};

/// It takes every setting.
inline constexpr Command kRun{
    "",
    "[--] PROGRAM [ARGUMENTS...]",
    "Runs PROGRAM and reports which locks its threads waited for, how much time that cost, and "
    "which code held them. The report goes to stderr when the program ends, however it ends. "
    "Signals, the terminal and the exit status stay the program's own, and its children are "
    "profiled too. Put -- before a program that has the name of a command.",
    "",
    true,
    run_command};

inline constexpr std::array kCommands{
    Command{"report", "FILE... | --pid=PID",
            "Reports on a saved profile, on several merged, or on a running process, to stdout.",
            "output format view save compact wrappers as-lock excuse debug-dir debuginfod duration "
            "timeline tree",
            true, report_command},
    Command{
        "attach", "PID",
        "Watches a process that was started without mutrace, for 10 s or until Ctrl-C, and "
        "reports to stdout. It neither stops nor changes the process.",
        "output format view save compact wrappers as-lock debug-dir debuginfod frames sample-rate "
        "duration timeline tree",
        true, attach_command},
    Command{"diff", "BEFORE AFTER | BEFORE... vs AFTER...",
            "Compares the waiting for the same work in two saved profiles, or in several runs of "
            "each side, as text, json or html.",
            "output format max wrappers as-lock debug-dir debuginfod", false, diff_command},
    Command{"top", "PID",
            "Shows the latest interval of a running process, attaching to it if it must.",
            "wrappers as-lock debug-dir debuginfod tree", true, top_command},
    Command{"pause", "PID", "Stops the recording of a running process, which runs on.", "", false,
            pause_command},
    Command{"resume", "PID", "Starts the recording of a running process, or takes it up again.", "",
            false, resume_command},
};

constexpr bool takes(const Command& command, const settings::Setting& setting) {
  using settings::Id;
  return command.name.empty() || position_in(command.settings, setting.flag) ||
         (command.selects && setting.id >= Id::max && setting.id <= Id::wait_min);
}

enum class FlagId : std::uint8_t {
  all,
  debug_info,
  help,
  version,
  pid,
  lock,
  thread,
  function,
  threshold,
  fail_on,
  before_work,
  after_work,
  fail_if_worse,
  interval,
  count
};

struct Flag {
  FlagId id;
  char letter;
  std::string_view flag;
  std::string_view value_name;
  /// Separated by spaces. `run` is the one without a name, and none stands for all.
  std::string_view commands;
  std::string_view help;
};

// clang-format off
inline constexpr std::array kFlags{
  Flag{FlagId::all, 'a', "all", "", "run report attach diff top",
       "Show everything: --max and the first three filters at 0."},
  Flag{FlagId::debug_info, 'd', "debug-info", "", "run",
       "Accepted for the original's sake; files and lines are always shown."},
  Flag{FlagId::help, 'h', "help", "", "", "Print this help."},
  Flag{FlagId::version, 'V', "version", "", "", "Print the version."},
  Flag{FlagId::pid, 'p', "pid", "PID", "report",
       "Report on this running process, without stopping it."},
  Flag{FlagId::lock, 0, "lock", "NAME", "report attach diff top",
       "Only the locks with NAME in their names; takes * and ?, and may be repeated."},
  Flag{FlagId::thread, 0, "thread", "NAME", "report attach diff top",
       "Only the waits of the threads with this name or id; likewise."},
  Flag{FlagId::function, 0, "function", "NAME", "report attach diff top",
       "Only the waiting in, or caused by, the functions with this name; likewise."},
  Flag{FlagId::threshold, 0, "threshold", "LIMIT", "report attach diff",
       "Exit with status 3 if the waiting, or for diff its growth, is above LIMIT: a time such as "
       "200ms, or a share of the run's length such as 5%."},
  Flag{FlagId::fail_on, 0, "fail-on", "LIST", "report attach",
         "Exit with status 3 on any of these verdicts (hung, contended, unsure, clear) or kinds of "
         "finding, separated by commas."},
    Flag{FlagId::before_work, 0, "before-work", "N[,N...]", "diff",
       "The work that the runs before did, such as requests: one count, or one for each run. "
       "Default: each lock's acquisitions."},
  Flag{FlagId::after_work, 0, "after-work", "N[,N...]", "diff", "The same for the runs after."},
  Flag{FlagId::fail_if_worse, 0, "fail-if-worse", "", "diff",
       "Exit with status 3 if the verdict is worse: in all, or for a lock by a twentieth of all."},
  Flag{FlagId::interval, 'i', "interval", "TIME", "top", "The length of an interval. Default: 1s."},
  Flag{FlagId::count, 'n', "count", "N", "top", "Stop after N intervals."},
};
// clang-format on

constexpr bool takes(const Command& command, const Flag& flag) {
  return flag.commands.empty() ||
         position_in(flag.commands, command.name.empty() ? "run" : command.name);
}

/// The one-letter form of a setting's flag, or 0.
constexpr char letter_of(const settings::Setting& setting) {
  return setting.id == settings::Id::track_rt ? 'r'
         : setting.id == settings::Id::output ? 'o'
                                              : '\0';
}

}  // namespace mutrace
