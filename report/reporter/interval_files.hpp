#pragma once

#include <filesystem>

#include "preload/common/settings/values.hpp"
#include "report/judge/report.hpp"
#include "report/reporter/stream.hpp"

namespace mutrace {

/// The files of MUTRACE_PPROF_DIR, named PROGRAM.PID.TIME.pb.gz after the end of their interval.
class IntervalFiles {
 public:
  IntervalFiles(const settings::Values& settings, const std::filesystem::path& directory,
                Stream& stream, const Lane& lane);

  /// Whether an interval has ended. While the disk is behind, the next file covers more.
  bool take_turn();

  /// Renders it, and writes it in a lane.
  void add(Report interval);

  [[nodiscard]] bool is_idle() const { return lane_.is_idle(); }

 private:
  void remove_old(const std::string& program, const std::string& own) const;

  const settings::Values& settings_;
  std::filesystem::path directory_;
  Stream& stream_;
  std::chrono::nanoseconds period_;
  Lane::Clock::time_point due_;
  bool is_failing_ = false;
  Lane lane_;
};

}  // namespace mutrace
