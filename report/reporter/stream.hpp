#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/output/patience.hpp"
#include "report/reporter/lane.hpp"

namespace mutrace {

/// Our copy of the program's stderr, or of the descriptor that it was told to report to. Its
/// workers have the same. No call here waits for it.
class Stream {
 public:
  /// `copy` is of descriptor `number` in process `pid`.
  Stream(Descriptor copy, pid_t pid, int number);

  /// Likewise. It is ignored unless it is of the same file.
  void add_user(Descriptor copy, pid_t pid, int number);
  /// A pipe or socket is closed when its last user has left, after what has been said.
  void remove_user(pid_t pid);
  /// It then stays open without a user.
  void set_kept(bool is_kept);

  /// The text is written in one piece among those of other processes, or else `on_failure` is
  /// called, on another thread.
  void say(std::string text, std::function<void()> on_failure = {});

  /// Lets go of a pipe or socket that no running user has any more. Our copy would keep its reader
  /// from ever seeing the end, as in `$(daemon 2>&1)`.
  void follow_users();

  /// The descriptor if it is a terminal, or else -1.
  [[nodiscard]] int terminal() const { return terminal_; }
  [[nodiscard]] bool is_stalled() const { return patience_.is_stalled(); }
  [[nodiscard]] const Lane& lane() const { return lane_; }

 private:
  void let_go_if_users_have();
  void close_if_unused();

  /// Only the lane's jobs touch these.
  Descriptor copy_;
  std::multimap<pid_t, int> users_;
  bool is_kept_ = false;
  std::optional<Lane::Clock::time_point> moved_on_;

  Descriptor::Identity identity_;
  int terminal_;
  bool has_reader_;
  Lane::Clock::time_point follow_due_;
  Patience patience_;
  Lane lane_;
};

}  // namespace mutrace
