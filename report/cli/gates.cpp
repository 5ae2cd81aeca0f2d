#include "report/cli/gates.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>
#include <boost/algorithm/string.hpp>

#include "preload/common/outdated.hpp"
#include "report/cli/results.hpp"
#include "report/output/pledge.hpp"
#include "report/output/run_file.hpp"
#include "report/saved/json_names.hpp"
#include "report/stages/stages.hpp"
#include "report/wording/quantities.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

bool is_outdated(const std::string& path) {
  struct stat status {};
  return (path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) == 0 &&
         status.st_mtime == kOutdatedSeconds;
}

std::set<std::string, std::less<>> words_to_fail_on(const Options& options) {
  const auto given = options.flags.find(FlagId::fail_on);
  if (given == options.flags.end()) return {};
  const auto verdicts = words_for(Run::Verdict{});
  const std::vector<std::string_view> kinds = kinds_of_finding();
  std::vector<std::string> words;
  boost::split(words, boost::join(given->second, ","), boost::is_any_of(","));
  for (const std::string& word : words) {
    if (std::ranges::count(verdicts, word) + std::ranges::count(kinds, word) > 0) continue;
    throw UsageError(
        fmt::format("--fail-on: \"{}\" is neither a verdict ({}) nor a kind of finding ({})", word,
                    fmt::join(verdicts, ", "), fmt::join(kinds, ", ")));
  }
  return {words.begin(), words.end()};
}

Nanoseconds narrowed_wait(Profile profile, const Options& options) {
  return narrow(std::move(profile), options.narrowing()).wait();
}

}  // namespace

Gate::Gate(const Options& options)
    : options_(options),
      threshold_(options.last(FlagId::threshold).value_or("")),
      failing_(words_to_fail_on(options)),
      is_asked_for_(!threshold_.empty() || !failing_.empty() ||
                    options.flags.contains(FlagId::fail_if_worse)) {
  if (threshold_.empty()) return;
  const std::string number = threshold_.substr(0, threshold_.find_first_not_of("0123456789."));
  if (const auto as_seconds = settings::parse_time(number);
      as_seconds && threshold_ == number + "%") {
    load_ = share_of(Nanoseconds(*as_seconds), std::chrono::seconds(100));
  } else if (const auto time = settings::parse_time(threshold_);
             time && (threshold_ != number || *time == 0)) {
    time_ = Nanoseconds(*time);
  } else {
    throw UsageError(fmt::format(
        "--threshold={} is neither a time with its unit, such as 200ms, nor a share such as 5%",
        threshold_));
  }
}

bool Gate::is_passed_by(double load, Nanoseconds length, std::string_view subject) const {
  if (threshold_.empty() || load <= (time_ ? share_of(*time_, length) : load_.value_or(0)))
    return false;
  say(fmt::format("{} {}, which is {} of the run's length: above the threshold of {}", subject,
                  duration_text(scaled(length, load)), percent(load), threshold_));
  return true;
}

bool Gate::fails_on(const Report& profile, std::string_view subject) const {
  std::set<std::string> reasons;
  if (failing_.contains(word_for(profile.verdict)))
    reasons.insert(fmt::format("the verdict {}", word_for(profile.verdict)));
  for (const Finding& finding : profile.findings) {
    if (failing_.contains(finding.kind)) reasons.insert("the finding " + finding.kind);
  }
  if (!reasons.empty())
    say(fmt::format("{} has {}, which --fail-on names", subject, fmt::join(reasons, " and ")));
  return !reasons.empty();
}

Report Gate::read(const std::string& path) {
  const bool is_running = path != "-" && Pledge::await(path);
  if (is_outdated(path)) {
    const std::string note =
        fmt::format("{} is from an earlier run: a later one {}", path,
                    is_running ? "has yet to write it" : "has saved nothing there");
    is_asked_for_ ? doubt(note +
                          ". Where the variables are exported, each command is a run. Touch the "
                          "file to judge it all the same")
                  : say(note);
  }
  Report profile = read_profile(path, options_);
  doubt_if_partial(profile, path);
  if (profile.losses.replaced_recording) {
    doubt(
        fmt::format("{} has replaced the recording of another process of its run; put %p in its "
                    "name, or give --only",
                    path));
  }
  if (is_running && profile.ending.kind != Ending::Kind::running)
    doubt(fmt::format("a process that saves to {} is still running", path));
  if (path != "-") look_around(path, profile);
  return profile;
}

void Gate::admit(const Report& profile, const std::string& source) {
  if (profile.runtime == Nanoseconds{}) doubt(source + " covers no time: nothing was recorded");
  doubt_if_partial(profile, source);
}

void Gate::doubt_if_partial(const Report& profile, const std::string& source) {
  if (profile.losses.may_hide_waiting())
    doubt(fmt::format("{} is not whole. {}", source, loss_notes(profile.losses).at(0)));
}

void Gate::look_around(const std::string& path, const Report& profile) {
  // A recording does not know when its run began.
  const std::uint64_t since =
      profile.run_started_ms != 0 ? profile.run_started_ms : profile.started_ms;
  if (since == 0) return;
  std::vector<std::filesystem::path> others = files_named_after(path, since);
  std::erase_if(others, [this](const std::filesystem::path& other) {
    return std::ranges::any_of(options_.operands, [&](const std::string& named) {
      std::error_code error;
      return equivalent(other, named, error);
    });
  });
  if (others.empty()) return;
  if (!is_asked_for_) {
    return say(fmt::format(
        "{0} is of {1} alone, and its run saved {2}; mutrace report {0} {0}.[0-9]* adds them up",
        path, profile.program, counted(others.size(), "other profile")));
  }
  const Nanoseconds own = narrowed_wait(profile, options_);
  for (const std::filesystem::path& file : others) {
    Report other = read_profile(file, options_);
    const bool has_its_name =
        (file.native() + ".").find(fmt::format(".{}.", other.pid)) != std::string::npos;
    if (other.started_ms < profile.run_started_ms || !has_its_name) continue;
    doubt_if_partial(other, file);
    has_failing_neighbour_ |=
        fails_on(narrowed(other, options_.narrowing()), file.native() + ", of the same run,");
    const Nanoseconds runtime = other.runtime;
    const Nanoseconds wait = narrowed_wait(std::move(other), options_);
    neighbours_.push_back({file, wait, runtime, wait > own});
  }
}

void Gate::require_certainty() const {
  if (is_asked_for_ && !doubts_.empty()) throw std::runtime_error("cannot judge: " + doubts_[0]);
}

}  // namespace mutrace
