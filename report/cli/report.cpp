// mutrace report FILE... | --pid PID, and mutrace attach PID

#include <fmt/format.h>
#include <csignal>

#include "report/cli/gates.hpp"
#include "report/cli/results.hpp"
#include "report/live/watch.hpp"
#include "report/output/write.hpp"
#include "report/rows/merge_processes.hpp"
#include "report/stages/formats.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {
namespace {

using settings::Id;

void suggest_format_for(std::string_view output, const Format& usual) {
  for (std::string_view names = settings::describe(Id::format).choices; !names.empty();) {
    const Format& other = format_named(take_until(names, ' '));
    if (other.extension != usual.extension &&
        output.ends_with(fmt::format(".{}", other.extension))) {
      say(fmt::format("{} gets text; did you mean --format={}?", output, other.name));
      return;
    }
  }
}

void require_timeline_if_wanted(bool has_timeline, const Options& options,
                                const std::string& source) {
  if (has_timeline || !options.values().asks_for_timeline()) return;
  throw std::runtime_error(source +
                           " has no timeline; the program must be started with --timeline=FILE");
}

/// Waits, with progress on a terminal. Ctrl-C ends it early.
void watch_for(Watch& process, Nanoseconds length) {
  const Progress progress(
      STDERR_FILENO, fmt::format("watching process {}; Ctrl-C ends the window", process.pid()));
  static volatile std::sig_atomic_t is_interrupted = 0;
  const auto usual = std::signal(SIGINT, [](int) { is_interrupted = 1; });
  process.wait(length, [] { return is_interrupted != 0; });
  std::signal(SIGINT, usual);
}

/// Checks the options, gets the profile, and writes all that they ask for. Returns the exit status.
/// `source` names where it came from.
int present(const Options& options, const std::string& source,
            const std::function<Report(Gate&, std::optional<Defaults>)>& get_profile) {
  check_files(options);
  Gate gate(options);
  const settings::Values settings = options.values();
  const Format& format = format_named(settings.text(Id::format), settings.text(Id::output));
  const int descriptor = descriptor_for(settings.text(Id::output));
  if (format.is_binary && isatty(descriptor) != 0) {
    throw UsageError(fmt::format("{} is not for a terminal; give --output=FILE", format.name));
  }

  if (!settings.given(Id::format)) suggest_format_for(settings.text(Id::output), format);

  const Narrowing narrowing = options.narrowing();
  Report profile = get_profile(gate, narrowing.empty() ? only_shown_by(settings) : std::nullopt);
  gate.admit(profile, source);
  require_timeline_if_wanted(profile.timeline.has_value(), options, source);
  const auto write = [&](Id file, const Format& form) {
    const bool colour = file == Id::output && wants_colour(descriptor);
    write_result(with_process_id(settings.text(file), profile.pid),
                 form.render(profile, {settings, colour}));
  };
  if (settings.given(Id::save)) write(Id::save, format_named("json", settings.text(Id::save)));
  profile = narrowed(std::move(profile), narrowing);
  require_locks(options, profile.has_rows());
  if (settings.given(Id::timeline)) write(Id::timeline, format_named("timeline"));
  write(Id::output, format);
  // Waiting that was recorded is there, whatever else is in doubt.
  bool is_above = gate.is_passed_by(share_of(profile.wait(), profile.runtime), profile.runtime,
                                    "threads waited");
  for (const auto& [path, wait, runtime, outweighs] : gate.neighbours()) {
    is_above |= gate.is_passed_by(share_of(wait, runtime), runtime,
                                  fmt::format("in {}, of the same run, threads waited", path));
  }
  if (gate.fails_on(profile, source) || gate.has_failing_neighbour() || is_above)
    return kAboveThreshold;
  gate.require_certainty();
  return 0;
}

Report saved_profile(const Options& options, Gate& gate) {
  if (options.operands.size() == 1) return gate.read(options.operands[0]);
  for (auto path = options.operands.begin(); path != options.operands.end(); ++path) {
    if (std::find(options.operands.begin(), path, *path) != path)
      say(*path + " is given twice, and so counts twice");
  }
  Merger merger;
  for (const std::string& path : options.operands) merger.add(gate.read(path));
  return report_on(std::move(merger).finish());
}

Report last_profile(Watch& watch, const settings::Values& settings,
                    std::optional<Defaults> only_for) {
  Progress progress(STDERR_FILENO, "making the report");
  watch.read(true);
  Report profile = watch.profile(settings, only_for, &progress);
  profile.unwatched_processes = watch.notes();
  return profile;
}

Report live_profile(pid_t pid, const Options& options, const std::string& source,
                    std::optional<Defaults> only_for) {
  Watch process(pid, Watch::Means::recordings, options.values());
  if (options.values().given(Id::duration)) {
    require_writable(options);
    require_timeline_if_wanted(process.begin_intervals(), options, source);
    watch_for(process, Nanoseconds(options.values().number(Id::duration)));
  }
  return last_profile(process, options.values(), only_for);
}

}  // namespace

int report_command(const Options& options) {
  const std::optional<std::string> pid = options.last(FlagId::pid);
  if (pid.has_value() == !options.operands.empty()) {
    throw UsageError(pid ? "give saved profiles or --pid, not both"
                         : "report needs a saved profile, or --pid");
  }
  if (!pid && options.values().given(Id::duration)) throw UsageError("--duration needs --pid");
  if (!pid && options.settings.contains(Id::tree))
    throw UsageError("--tree needs --pid; saved profiles are added up without it");
  const std::string source = pid ? "process " + *pid : options.operands[0];
  return present(options, source, [&](Gate& gate, std::optional<Defaults> only_for) {
    return pid ? live_profile(parse_process(*pid), options, source, only_for)
               : saved_profile(options, gate);
  });
}

int attach_command(const Options& options) {
  constexpr std::chrono::seconds kUsualLength{10};
  const pid_t pid = process_operand(options);
  const settings::Values settings = options.values();
  if (!settings.enabled(Id::sample_rate))
    throw UsageError("attach has only samples to go by, so --sample-rate cannot be 0");
  return present(options, "process " + std::to_string(pid),
                 [&](Gate& /*gate*/, std::optional<Defaults> only_for) {
                   require_writable(options);
                   Watch process(pid, Watch::Means::samples, settings);
                   watch_for(process, settings.given(Id::duration)
                                          ? Nanoseconds(settings.number(Id::duration))
                                          : kUsualLength);
                   return last_profile(process, settings, only_for);
                 });
}

}  // namespace mutrace
