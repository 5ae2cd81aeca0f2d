#pragma once

#include <filesystem>

#include "report/base/descriptor.hpp"

namespace mutrace {

/// A reporter's word that it is going to write a file, or one named after it. After a crash that
/// comes a moment after the process has gone, and whoever reads the file next has to wait for it.
///
/// It is a lock on a byte of the directory, so it leaves nothing behind, and ends with the
/// reporter.
class Pledge {
 public:
  explicit Pledge(const std::filesystem::path& file);

  /// The program has ended, so the file is on its way.
  void fall_due() const;
  void end() { directory_ = {}; }

  /// Waits until no reporter is writing `file`. Returns whether one has yet to, as its program
  /// runs.
  static bool await(const std::filesystem::path& file);

 private:
  Descriptor directory_;
  off_t place_;
};

}  // namespace mutrace
