#pragma once

#include <sys/socket.h>

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "report/capture/recordings.hpp"

namespace mutrace {

/// What a reporter has of one process.
struct Guest {
  /// Empty if that is no arena of this build. `is_kept` if recordings are kept in files.
  static std::optional<Guest> of(Descriptor arena_file, Descriptor stream, Descriptor pidfd,
                                 bool is_kept);

  Descriptor arena_file;
  /// False if `arena_file` shares the program's lock on the file.
  bool has_own_open;
  std::shared_ptr<MappedArena> arena;
  /// Our own copy, from before the program had much chance to damage it.
  layout::Process process;
  Descriptor stream;
  Descriptor pidfd;
};

/// Our side of the door, at which the other processes of a family join. No call here waits.
class Entrance {
 public:
  /// For a process of another user, by its id.
  using Test = std::function<bool(pid_t)>;

  Entrance(Descriptor door, bool is_kept, Test may_serve);

  std::optional<Guest> next();

  /// Those who have come by now are still let in. Any later one starts another reporter.
  void shut();
  [[nodiscard]] bool is_open() const { return door_ && !is_shut_; }
  [[nodiscard]] bool is_over() const { return !door_ && callers_.empty(); }

 private:
  struct Caller {
    Descriptor socket;
    ucred who;
    std::chrono::steady_clock::time_point came;
  };

  bool accept_one();
  /// Closes the socket once that has no more to give.
  std::optional<Guest> hear(Caller& caller) const;

  Descriptor door_;
  bool is_kept_;
  Test may_serve_;
  bool is_shut_ = false;
  std::list<Caller> callers_;
};

}  // namespace mutrace
