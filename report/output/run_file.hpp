#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "preload/common/layout.hpp"
#include "preload/common/settings/values.hpp"
#include "report/model/units.hpp"
#include "report/output/patience.hpp"

namespace mutrace {

/// The file that a setting such as MUTRACE_OUTPUT names, which the processes of one run share out
/// among themselves.
///
/// A run is a tree of processes that have the library loaded; they leave no mark in the
/// environment, so it is read from /proc. FILE goes to the topmost one that has anything to report,
/// whatever the order in which they end; under a script, to the one that waited most. The others
/// get FILE.PID. A FILE older than the run is replaced.
class RunFile {
 public:
  /// To be made while the process and its ancestors are alive.
  RunFile(const settings::Values& settings, settings::Id setting,
          const std::filesystem::path& directory, const layout::Process& process);

  struct Report {
    std::string_view text;
    /// It takes nothing from another: it is of a program that has been replaced by exec, and whose
    /// successor may have finished first.
    bool yields;
    /// Its format says whose it is, even where a file can have no attributes.
    bool names_process;
    Nanoseconds wait;
  };
  /// Throws std::system_error. Returns where it went, if that is under another name.
  std::optional<std::filesystem::path> write(const Report& report, Patience& patience);

  [[nodiscard]] std::uint64_t run_started_ms() const { return run_started_ns_ / 1'000'000; }

  /// Whether the process is the first of its run, and none has written the file.
  [[nodiscard]] bool is_unanswered() const { return pid_ == root_ && !is_of_this_run(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  [[nodiscard]] bool is_of_this_run(const std::filesystem::path& path) const;
  [[nodiscard]] std::filesystem::path unused(const std::filesystem::path& path) const;
  std::filesystem::path claim(const std::filesystem::path& file, const Report& report);

  std::filesystem::path path_;
  /// Where an earlier report of this process went.
  std::filesystem::path claimed_;
  std::uint64_t claimed_inode_ = 0;
  std::int32_t pid_;
  std::int32_t root_;
  std::int64_t run_started_ns_;
  std::int64_t image_started_ns_;
  bool has_own_name_;
  bool is_under_reporter_;
  /// Whether a report of ours would say whose it is, even where a file can have no attributes.
  bool names_process_ = true;
  bool names_descriptor_;
};

/// The files that are named after `file` for other processes, and were written since that time.
std::vector<std::filesystem::path> files_named_after(const std::filesystem::path& file,
                                                     std::uint64_t since_ms);

}  // namespace mutrace
