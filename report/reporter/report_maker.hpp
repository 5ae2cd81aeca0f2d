#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>

#include "report/reporter/delivery.hpp"
#include "report/reporter/interval_files.hpp"
#include "report/reporter/spikes.hpp"
#include "report/stages/stages.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

/// Makes a reporter's profiles, in a lane, and hands them to their outputs. Its public functions
/// are for the watcher, and never block it.
class ReportMaker {
 public:
  ReportMaker(std::span<std::byte> arena, const layout::Process& process,
              const settings::Values& settings, Stream& stream);

  /// Starts what a signal, a spike, the end of an interval or of the window, or a new library asks
  /// for. Whatever would have to queue stays due instead.
  void do_what_is_due();

  ModuleFiles& files() { return files_; }

  void report_end(Ending ending, Ticks end);

  /// These wait until then. For settled, see Delivery.
  [[nodiscard]] bool has_settled(Lane::Clock::time_point until) const {
    return lane_.is_idle(until) && delivery_.has_settled(until) &&
           (!intervals_ || intervals_->is_idle(until));
  }
  [[nodiscard]] bool is_done(Lane::Clock::time_point until) const {
    return lane_.is_idle(until) && delivery_.is_idle(until);
  }

 private:
  void report(Ending ending, Ticks end, bool has_spike);
  void report_spike(Ending ending, Ticks end);
  void report_interval(Ticks end);
  /// Tells the recorder which of its futexes and condition variables are locks.
  void settle_standings();
  Report profile_at(Ending ending, Ticks end, std::optional<Defaults> only_for,
                    std::size_t most_events = SIZE_MAX);

  std::span<std::byte> arena_;
  const layout::Header& header_;
  const layout::Process& process_;
  const settings::Values& settings_;
  Stream& stream_;
  std::string directory_;
  ModuleFiles files_;
  Delivery delivery_;
  Spikes spikes_;
  std::optional<IntervalFiles> intervals_;
  /// Both last from one interval to the next.
  Reading latest_;
  std::optional<Symbolizer> interval_symbols_;
  bool awaits_window_end_;
  std::uint32_t interim_reports_ = 0;
  layout::Ref<layout::Module> pinned_{};
  std::atomic<Lane::Clock::time_point> standings_due_;
  Lane lane_;
};

}  // namespace mutrace
