#pragma once

#include <cstddef>
#include <span>

#include "report/base/descriptor.hpp"

namespace mutrace {

/// The life of a reporter that the library has started, with the descriptors of layout.hpp: keeps
/// the beat while the program runs, and reports when it is asked to or finds the program gone.
int be_reporter();

// The reporter's main thread. It is the recording's timekeeper, so it does nothing that can block
// or take long: all that goes to lanes.

/// What a reporter has of its program.
struct Inheritance {
  Descriptor arena_file;
  /// False if `arena_file` shares the program's lock on the file.
  bool has_own_open;
  std::span<std::byte> arena;
  Descriptor stream;
  Descriptor pidfd;
};

/// Returns when the program has ended and its report is out.
void watch_program(Inheritance inheritance);

}  // namespace mutrace
