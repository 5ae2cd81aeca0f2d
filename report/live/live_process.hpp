#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "report/analysis/table_rows.hpp"
#include "report/base/descriptor.hpp"
#include "report/capture/snapshot.hpp"
#include "report/output/progress.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

/// A running profiled process, seen from outside. It is never stopped.
///
/// The program has no descriptor of its arena, but its reporter has. We open that through /proc, so
/// the kernel decides who may. The arena stays readable after the process has gone.
class LiveProcess {
 public:
  enum class Access { read, write };

  /// Throws std::runtime_error, which says why the process cannot be watched.
  explicit LiveProcess(pid_t pid, Access access = Access::read);
  ~LiveProcess();
  LiveProcess(const LiveProcess&) = delete;
  LiveProcess& operator=(const LiveProcess&) = delete;

  [[nodiscard]] bool has_ended() const;

  /// Returns early if the process ends, or once `is_enough` holds.
  void wait(Nanoseconds length, const std::function<bool()>& is_enough = {}) const;

  /// Needs write access. Returns whether that was a change.
  bool set_paused(bool is_paused);

  /// See take_snapshot() for `latest`.
  Snapshot snapshot(Reading* latest = nullptr);

  /// The program's own settings apply where `settings` says nothing about names. Symbols are kept
  /// from one call to the next, and so are the settings for them.
  Profile profile_of(Snapshot snapshot, settings::Values settings, std::optional<Defaults> only_for,
                     Progress* progress = nullptr);

 private:
  [[nodiscard]] layout::Header& header() const {
    return *reinterpret_cast<layout::Header*>(arena_.data());
  }

  pid_t pid_;
  Descriptor pidfd_;
  Descriptor file_;
  std::span<std::byte> arena_;
  /// The reporter's, as /proc has it.
  std::string environment_;
  ModuleFiles files_;
  std::optional<Symbolizer> symbolizer_;
  Progress* progress_ = nullptr;
  std::optional<std::pair<Ending, Ticks>> end_;
};

}  // namespace mutrace
