#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/capture/snapshot.hpp"
#include "report/judge/report.hpp"
#include "report/model/table_rows.hpp"
#include "report/output/progress.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

/// Returns early once `is_enough` holds.
void wait_for(Nanoseconds length, const std::function<bool()>& is_enough);

/// A running process, seen from outside through an arena. It is never stopped.
class WatchedProcess {
 public:
  virtual ~WatchedProcess() = default;
  WatchedProcess(const WatchedProcess&) = delete;
  WatchedProcess& operator=(const WatchedProcess&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] virtual bool has_ended() const = 0;

  /// Returns early if the process ends, or once `is_enough` holds.
  void wait(Nanoseconds length, const std::function<bool()>& is_enough = {}) const {
    wait_for(length, [&] { return has_ended() || (is_enough && is_enough()); });
  }

  /// Completes the figures, and adds no more to them.
  virtual void settle() {}

  /// Before the first profile.
  void share_modules(std::shared_ptr<OpenModules> modules) { modules_ = std::move(modules); }

  /// See take_snapshot() for `latest`.
  Snapshot snapshot(Reading* latest = nullptr);

  /// The program's own settings apply where `settings` says nothing about names. Symbols are kept
  /// from one call to the next, and so are the settings for them.
  Report profile_of(Snapshot snapshot, settings::Values settings, std::optional<Defaults> only_for,
                    Progress* progress = nullptr);

 protected:
  explicit WatchedProcess(pid_t pid);

  /// Adds what is not in the arena.
  virtual void complete(Snapshot& /*snapshot*/) {}

  [[nodiscard]] layout::Header& header() const {
    return *reinterpret_cast<layout::Header*>(arena_.data());
  }

  std::span<std::byte> arena_;
  /// The reporter's, as /proc has it.
  std::string environment_;
  ModuleFiles files_;

 private:
  pid_t pid_;
  Descriptor pidfd_;
  std::shared_ptr<OpenModules> modules_ = std::make_shared<OpenModules>();
  std::optional<Symbolizer> symbolizer_;
  Progress* progress_ = nullptr;
  std::optional<std::pair<Ending, Ticks>> end_;
};

}  // namespace mutrace
