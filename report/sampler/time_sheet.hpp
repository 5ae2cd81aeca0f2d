#pragma once

#include <optional>

#include "preload/common/layout.hpp"
#include "report/probes/pace.hpp"
#include "report/sampler/roster.hpp"

namespace mutrace {

/// Keeps layout::Times: what the threads do when they are in no wait that has a row.
class TimeSheet {
 public:
  using Instant = layout::Times::Instant;

  TimeSheet(Kernel& kernel, layout::Header& header, const layout::Process& process)
      : kernel_(kernel), times_(header.times), process_(process) {}

  /// For a process that has been running without us: what it has used so far does not count.
  void start_afresh(Instant now);

  void begin_round(Instant now);

  /// Before a look at the thread, whose previous one was at `before`.
  void note_thread(WatchedThread& thread, Ticks before, bool may_have_run);

  /// Reads the clocks of the process and of its CPUs, unless that was done lately.
  void note_process(bool is_quiet);

  /// All is read once more, whatever that costs.
  void begin_last_round(Instant now);

 private:
  void read_process();

  Kernel& kernel_;
  layout::Times& times_;
  const layout::Process& process_;
  Instant now_{process_.started.ticks, process_.started.ticks};
  Instant previous_round_ = now_;
  bool is_last_ = false;
  Chore reading_;
  struct CpusRead {
    Instant at;
    Kernel::Instant when;
    Kernel::Length idle;
  };
  std::optional<CpusRead> cpus_read_;
};

}  // namespace mutrace
