#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>

#include "report/reporter/commons.hpp"
#include "report/reporter/interval_files.hpp"
#include "report/reporter/spikes.hpp"
#include "report/stages/stages.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

/// Makes one process's profiles, in a lane, and hands them to their outputs. Its public functions
/// are for the watcher, and never block it.
class ReportMaker {
 public:
  ReportMaker(std::span<std::byte> arena, const layout::Process& process, Commons& commons,
              Stream& stream);

  /// Starts what a signal, a spike, the end of an interval or of the window, or a new library asks
  /// for. Whatever would have to queue stays due instead.
  void do_what_is_due();

  ModuleFiles& files() { return files_; }

  /// Any thread may call the second.
  void make_pledges_due() const;
  void report_end(Ending ending, Ticks end);

  void add_to_draft_of_tree();

  /// For settled, see Delivery.
  [[nodiscard]] bool has_settled() const {
    return lane_.is_idle() && (!own_delivery_ || own_delivery_->has_settled()) &&
           (!intervals_ || intervals_->is_idle());
  }
  [[nodiscard]] bool is_done() const {
    return has_settled() && (!own_delivery_ || own_delivery_->is_idle());
  }

 private:
  void report(Ending ending, Ticks end, bool has_spike);
  [[nodiscard]] bool has_locked(const Report& profile) const;
  [[nodiscard]] SymbolOptions symbols_for(std::optional<Defaults> only_for) const;
  void report_spike(Ending ending, Ticks end);
  void report_interval(Ticks end);
  /// Tells the recorder which of its futexes and condition variables are locks.
  void settle_standings();
  Report profile_at(Ending ending, Ticks end, std::optional<Defaults> only_for,
                    std::size_t most_events = SIZE_MAX);

  std::span<std::byte> arena_;
  layout::Header& header_;
  const layout::Process& process_;
  Commons& commons_;
  const settings::Values& settings_ = commons_.settings;
  std::optional<Tree>& tree_ = commons_.tree;
  Stream& stream_;
  std::string directory_;
  ModuleFiles files_;
  /// In a tree it has none.
  std::optional<Delivery> own_delivery_;
  Delivery& delivery_;
  Spikes spikes_;
  std::optional<IntervalFiles> intervals_;
  /// Both last from one interval to the next.
  Reading latest_;
  std::optional<Symbolizer> interval_symbols_;
  bool awaits_window_end_;
  bool is_in_tree_sum_ = false;
  std::uint32_t interim_reports_ = 0;
  layout::Ref<layout::Module> pinned_{};
  std::atomic<Lane::Clock::time_point> standings_due_;
  Lane lane_{commons_.making};
};

}  // namespace mutrace
