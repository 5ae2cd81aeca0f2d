#pragma once

#include "report/live/watched_process.hpp"

namespace mutrace {

/// A process that has the library.
///
/// The program has no descriptor of its arena, but its reporter has. We open that through /proc, so
/// the kernel decides who may. The arena stays readable after the process has gone.
class LiveProcess : public WatchedProcess {
 public:
  enum class Access { read, write };

  /// Throws NoRecording, or another std::runtime_error. It says why the process cannot be watched.
  explicit LiveProcess(pid_t pid, Access access = Access::read);

  [[nodiscard]] bool has_ended() const override;

  /// Needs write access. Returns whether that was a change.
  bool set_paused(bool is_paused);

 private:
  Descriptor file_;
};

}  // namespace mutrace
