// mutrace top PID

#include "report/cli/results.hpp"
#include "report/cli/top_intervals.hpp"
#include "report/stages/stages.hpp"
#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

int wanted_intervals(const Options& options) {
  const std::optional<std::string> count = options.last(FlagId::count);
  return count ? parse_positive(*count, "a number of intervals") : -1;
}

}  // namespace

Intervals::Intervals(pid_t pid, const Options& options)
    : length_(options.time(FlagId::interval).value_or(std::chrono::seconds(1))),
      wanted_(wanted_intervals(options)),
      narrowing_(options.narrowing()),
      settings_(options.values()),
      watch_(pid, Watch::Means::either, settings_) {
  watch_.begin_intervals();
}

void Intervals::advance() {
  watch_.read(false);
  notes_ = watch_.notes();
  ++count_;
  rebuild();
}

void Intervals::sort_by(std::string_view key, std::size_t rows) {
  settings_.set(settings::Id::mutex_order, key);
  if (!settings_.given(settings::Id::max))
    settings_.set(settings::Id::max, rows_ = std::to_string(rows));
  if (has_begun()) rebuild();
}

void Intervals::rebuild() {
  profile_ =
      watch_.profile(settings_, narrowing_.empty() ? std::optional(Defaults::ours) : std::nullopt);
  profile_.unwatched_processes = notes_;
  profile_ = narrowed(std::move(profile_), narrowing_);
}

int top_command(const Options& options) {
  Intervals intervals(process_operand(options), options);
  if (isatty(STDIN_FILENO) != 0 && is_smart_terminal(STDOUT_FILENO) && show_on_terminal(intervals))
    return 0;
  while (!intervals.has_ended() && !intervals.is_complete()) {
    intervals.process().wait(intervals.length());
    intervals.advance();
    const TextReport::Interval interval =
        TextReport(intervals.profile(), {intervals.settings()}).render_interval(Page::kWidth);
    write_result("", interval.head + interval.table + "\n");
  }
  return 0;
}

}  // namespace mutrace
