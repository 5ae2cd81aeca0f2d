#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/output/patience.hpp"
#include "report/reporter/lane.hpp"

namespace mutrace {

/// Our copy of the program's stderr, or of the descriptor that it was told to report to.
/// No call here waits for it.
class Stream {
 public:
  /// `copy` is of descriptor `number` in process `pid`.
  Stream(Descriptor copy, pid_t pid, int number);

  /// The text is written in one piece among those of other processes, or else `on_failure` is
  /// called, on another thread.
  void say(std::string text, std::function<void()> on_failure = {});

  /// Lets go of a pipe or socket that the running program no longer has. Our copy would keep its
  /// reader from ever seeing the end, as in `$(daemon 2>&1)`.
  void follow_program();

  /// After what has been said.
  void close();

  /// The descriptor if it is a terminal, or else -1.
  [[nodiscard]] int terminal() const { return terminal_; }
  [[nodiscard]] bool is_stalled() const { return patience_.is_stalled(); }
  [[nodiscard]] const Lane& lane() const { return lane_; }

 private:
  void let_go_if_program_has();

  /// Only the lane's jobs touch these two.
  Descriptor copy_;
  std::optional<std::chrono::steady_clock::time_point> moved_on_;
  pid_t pid_;
  int number_;
  int terminal_;
  std::atomic<bool> has_reader_;
  Patience patience_;
  Lane lane_;
};

}  // namespace mutrace
