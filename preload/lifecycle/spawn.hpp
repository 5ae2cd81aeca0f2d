#pragma once

#include <string_view>

namespace mutrace {

/// Why there is no reporter.
struct LaunchFailure {
  std::string_view what;
  int error;

  explicit operator bool() const { return !what.empty(); }
};

struct Launch {
  const char* reporter_path;
  /// -1 if the program has no descriptor to spare, and the arena has yet to move into a file.
  int arena;
  int destination;
  /// -1 if no other process is to join.
  int door;
  int program;
  /// So many must be free under its limits.
  int spare_tasks;
  /// An orphan would be adopted by a program.
  bool needs_keeper;

  // What came of it.
  LaunchFailure failure;
  int reporter;
  int keeper;
};

/// Starts the reporter so that the program sees no child, no signal and no descriptor. One thread
/// at a time, with signals blocked.
void spawn_reporter(Launch& launch);

/// Whether a child lives through `calls`. One thread at a time, with signals blocked.
bool survives(int (*calls)(void*));

}  // namespace mutrace
