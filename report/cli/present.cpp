#include "report/cli/present.hpp"

#include <fmt/format.h>

#include <csignal>

#include "report/cli/results.hpp"
#include "report/compare/comparison.hpp"
#include "report/output/write.hpp"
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

}  // namespace

void require_timeline_if_wanted(const Run& profile, const Options& options,
                                const std::string& source) {
  if (profile.timeline || !options.values().asks_for_timeline()) return;
  throw std::runtime_error(source +
                           " has no timeline; the program must be started with --timeline=FILE");
}

void watch_for(const WatchedProcess& process, Nanoseconds length) {
  const Progress progress(
      STDERR_FILENO, fmt::format("watching process {}; Ctrl-C ends the window", process.pid()));
  static volatile std::sig_atomic_t is_interrupted = 0;
  const auto usual = std::signal(SIGINT, [](int) { is_interrupted = 1; });
  process.wait(length, [] { return is_interrupted != 0; });
  std::signal(SIGINT, usual);
}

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
  const bool needs_all = settings.given(Id::save) || !narrowing.empty();
  Report profile = get_profile(gate, needs_all ? std::nullopt : format.selects);
  gate.admit(profile, source);
  require_timeline_if_wanted(profile, options, source);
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
  bool is_above =
      gate.is_passed_by(load_of(profile.wait(), profile), profile.runtime, "threads waited");
  for (const auto& [path, wait, runtime, outweighs] : gate.neighbours()) {
    is_above |= gate.is_passed_by(share_of(wait, runtime), runtime,
                                  fmt::format("in {}, of the same run, threads waited", path));
  }
  if (is_above) return kAboveThreshold;
  gate.require_certainty();
  return 0;
}

}  // namespace mutrace
