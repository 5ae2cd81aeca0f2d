// mutrace diff BEFORE... vs AFTER...

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "report/cli/gates.hpp"
#include "report/cli/results.hpp"
#include "report/exports/exports.hpp"
#include "report/html/html_page.hpp"
#include "report/output/progress.hpp"
#include "report/output/write.hpp"
#include "report/stages/stages.hpp"
#include "report/text/text_report.hpp"
#include "report/wording/diff_wording.hpp"

namespace mutrace {
namespace {

using Files = std::vector<std::string>;

std::pair<Files, Files> sides_in(const Files& operands) {
  const auto divide = std::ranges::find(operands, "vs");
  if (operands.size() == 2) return {{operands[0]}, {operands[1]}};
  if (divide == operands.begin() || operands.end() - divide < 2)
    throw UsageError(
        "diff needs two saved profiles, before and after, or several runs of each with the word vs "
        "between them");
  return {{operands.begin(), divide}, {divide + 1, operands.end()}};
}

/// A count for each run; zeros if the flag was not given.
std::vector<double> work_of(const Options& options, FlagId id, std::size_t runs) {
  const std::optional<std::string> text = options.last(id);
  const std::string_view flag = std::ranges::find(kFlags, id, &Flag::id)->flag;
  if (!text) return std::vector<double>(runs);
  std::vector<double> counts;
  for (std::string_view rest = *text; !rest.empty();) {
    const auto count =
        settings::parse({.kind = settings::Kind::number, .least = 1}, take_until(rest, ','));
    if (!count)
      throw UsageError(
          fmt::format("--{}={} is not a list of whole numbers from 1 up", flag, *text));
    counts.push_back(static_cast<double>(*count));
  }
  if (counts.size() == 1) counts.resize(runs, counts[0]);
  if (counts.size() != runs)
    throw UsageError(fmt::format("--{} has {} for {}; write numbers without separators", flag,
                                 counted(counts.size(), "count"), counted(runs, "run")));
  return counts;
}

/// Code that has only moved, or lost its name, must not pass for waiting that went or came.
void check_one_sided(const Narrowing& asked, const Trial& empty, std::string_view side) {
  if (asked.functions.empty() && asked.threads.empty()) return;
  const std::string matter = fmt::format("the filters match no waiting {}", side);
  const bool is_stripped = std::ranges::any_of(empty.profile.modules, [](const Module& module) {
    return module.is_program && module.symbols == Module::Symbols::none;
  });
  for (const std::string& pattern : asked.functions) {
    if (is_stripped || fnmatch("*:[0-9]*", pattern.c_str(), 0) == 0 ||
        pattern.find("+0x") != std::string::npos) {
      throw std::runtime_error(
          fmt::format("{}, where {} may have another name or place; give a function's name, and "
                      "symbols for both sides",
                      matter, pattern));
    }
  }
  say(matter + "; is something renamed?");
}

Comparison read_runs(const Options& options, Gate& gate) {
  auto [files, after] = sides_in(options.operands);
  const std::size_t runs_before = files.size();
  if (options.flags.contains(FlagId::before_work) != options.flags.contains(FlagId::after_work))
    throw UsageError("--before-work and --after-work go together");
  std::vector<double> work = work_of(options, FlagId::before_work, runs_before);
  std::ranges::copy(work_of(options, FlagId::after_work, after.size()), std::back_inserter(work));
  std::ranges::copy(after, std::back_inserter(files));

  std::vector<Trial> runs;
  for (const std::string& file : files) {
    runs.push_back({gate.read(file), work[runs.size()]});
    require_recorded_time(runs.back().profile, file);
  }
  for (const Gate::Neighbour& neighbour : gate.neighbours()) {
    if (neighbour.outweighs)
      gate.doubt(neighbour.path +
                 " is of the same run as a profile that was named, and has more waiting; name that "
                 "one, or add them up with mutrace report --save");
  }
  // Rows can be paired only if all runs have joined them, or none.
  const auto has_paths = [](const Trial& run) {
    return std::ranges::any_of(run.profile.locks, [](auto& lock) { return !lock.paths.empty(); });
  };
  for (Trial& run : std::ranges::any_of(runs, has_paths) ? runs : std::span<Trial>()) {
    if (!has_paths(run)) run.profile = report_on(parts_of(std::move(run.profile)));
  }
  const std::vector<Narrowing> narrowings = narrowings_for(runs, runs_before, options.narrowing());
  std::array<bool, 2> has_locks{};
  for (std::size_t i = 0; i < runs.size(); ++i) {
    runs[i].profile = narrowed(std::move(runs[i].profile), narrowings[i]);
    has_locks.at(i < runs_before ? 0 : 1) |= runs[i].profile.has_rows();
  }
  require_locks(options, has_locks[0] || has_locks[1]);
  if (has_locks[0] != has_locks[1])
    check_one_sided(options.narrowing(), has_locks[0] ? runs.back() : runs.front(),
                    has_locks[0] ? "after" : "before");
  return {std::move(runs), runs_before};
}

/// A lock that got better must not hide one that got worse, nor many small steps a large one.
bool any_fails(const Comparison& comparison,
               const std::function<bool(const Change&, const std::string& subject)>& fails) {
  bool has_failed = false;
  for (const Change& change : comparison.changes) {
    if (const std::optional<std::size_t> run = comparison.best_run(change, true))
      has_failed |= fails(change, "the waiting for " + comparison.lock_in(*run, change)->name);
  }
  return has_failed || fails(comparison.total, "the waiting");
}

}  // namespace

int diff_command(const Options& options) {
  using settings::Id;
  const settings::Values settings = options.values();
  const std::string_view format = settings.text(Id::format);
  const auto render = format == "text"   ? render_diff_text
                      : format == "json" ? render_diff_json
                      : format == "html" ? render_diff_html
                                         : nullptr;
  if (render == nullptr)
    throw UsageError(fmt::format("diff writes text, json or html, not {}", format));
  check_files(options);
  Gate gate(options);
  const Comparison comparison = read_runs(options, gate);
  const std::string output = with_process_id(settings.text(Id::output),
                                             comparison.runs[comparison.runs_before].profile.pid);
  write_result(output, render(comparison, {settings, wants_colour(descriptor_for(output))}));

  gate.require_certainty();
  const Nanoseconds length = scaled(Nanoseconds(1), comparison.lengths.mean_after());
  const bool is_above =
      any_fails(comparison, [&](const Change& change, const std::string& subject) {
        return change.load.exceeds_noise() &&
               gate.is_passed_by(change.load.growth(), length, subject + " grew by");
      });
  const auto is_worse = [&](const Change& change, const std::string& subject) {
    if (!comparison.is_worse(change)) return false;
    say(subject +
        (change.verdict == Change::Verdict::unclear
             ? " grew, and only --before-work and --after-work could show that the work did too"
             : " is worse"));
    return true;
  };
  return is_above ||
                 (options.flags.contains(FlagId::fail_if_worse) && any_fails(comparison, is_worse))
             ? kAboveThreshold
             : 0;
}

}  // namespace mutrace
