// mutrace report FILE... | --pid PID

#include <fmt/format.h>

#include <csignal>

#include "report/analysis/comparison.hpp"
#include "report/analysis/merge_processes.hpp"
#include "report/cli/results.hpp"
#include "report/live/live_process.hpp"
#include "report/output/write.hpp"
#include "report/render/formats.hpp"

namespace mutrace {
namespace {

using settings::Id;

Profile saved_profile(const Options& options) {
  if (options.operands.size() == 1) return read_profile(options.operands[0], options);
  for (auto path = options.operands.begin(); path != options.operands.end(); ++path) {
    if (std::find(options.operands.begin(), path, *path) != path)
      say(*path + " is given twice, and so counts twice");
  }
  Merger merger;
  for (const std::string& path : options.operands) merger.add(read_profile(path, options));
  return std::move(merger).finish();
}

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

std::string source_of(const Options& options) {
  const std::optional<std::string> pid = options.last(FlagId::pid);
  return pid ? "process " + *pid : options.operands[0];
}

void require_timeline_if_wanted(const Profile& profile, const Options& options) {
  if (profile.timeline || !options.values().asks_for_timeline()) return;
  throw std::runtime_error(source_of(options) +
                           " has no timeline; the program must be started with --timeline=FILE");
}

Profile live_profile(pid_t pid, const Options& options, std::optional<Defaults> only_for) {
  const bool has_interval = options.values().given(Id::duration);
  LiveProcess process(pid);
  Reading latest;
  if (has_interval) {
    const Progress progress(STDERR_FILENO,
                            fmt::format("watching process {}; Ctrl-C ends the window", pid));
    static volatile std::sig_atomic_t is_interrupted = 0;
    const auto usual = std::signal(SIGINT, [](int) { is_interrupted = 1; });
    require_writable(options);
    require_timeline_if_wanted(process.snapshot(&latest).profile, options);
    process.wait(Nanoseconds(options.values().number(Id::duration)),
                 [] { return is_interrupted != 0; });
    std::signal(SIGINT, usual);
  }
  Progress progress(STDERR_FILENO, "making the report");
  return process.profile_of(process.snapshot(has_interval ? &latest : nullptr), options.values(),
                            only_for, &progress);
}

}  // namespace

int report_command(const Options& options) {
  const std::optional<std::string> pid = options.last(FlagId::pid);
  if (pid.has_value() == !options.operands.empty()) {
    throw UsageError(pid ? "give saved profiles or --pid, not both"
                         : "report needs a saved profile, or --pid");
  }
  if (!pid && options.values().given(Id::duration)) throw UsageError("--duration needs --pid");
  check_files(options);
  const Threshold threshold(options);
  const settings::Values settings = options.values();
  const Format& format = format_named(settings.text(Id::format));
  const int descriptor = descriptor_for(settings.text(Id::output));
  if (format.is_binary && isatty(descriptor) != 0) {
    throw UsageError(fmt::format("{} is not for a terminal; give --output=FILE", format.name));
  }

  if (!settings.given(Id::format)) suggest_format_for(settings.text(Id::output), format);

  const Narrowing narrowing = options.narrowing();
  const bool needs_all = settings.given(Id::save) || !narrowing.empty();
  Profile profile = pid ? live_profile(parse_positive(*pid, "a process id"), options,
                                       needs_all ? std::nullopt : format.selects)
                        : saved_profile(options);
  require_timeline_if_wanted(profile, options);
  const auto write = [&](Id file, const Format& form) {
    const bool colour = file == Id::output && wants_colour(descriptor);
    write_result(with_process_id(settings.text(file), profile.pid),
                 form.render(profile, {settings, colour}));
  };
  if (settings.given(Id::save)) write(Id::save, format_named("json"));
  narrow(profile, narrowing);
  require_locks(options, !profile.locks.empty());
  if (settings.given(Id::timeline)) write(Id::timeline, format_named("timeline"));
  write(Id::output, format);
  if (options.last(FlagId::threshold)) require_recorded_time(profile, source_of(options));
  return threshold.is_passed_by(load_of(profile.wait(), profile), profile, "threads waited")
             ? kAboveThreshold
             : 0;
}

}  // namespace mutrace
