#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/model/loaded_module.hpp"

namespace mutrace {

/// The files of a process's modules, held open from early on so that they can still be read after
/// an upgrade or a rebuild has replaced them.
class ModuleFiles {
 public:
  /// `pid` may be any living thread's id.
  explicit ModuleFiles(int pid);

  /// Opens the files of those modules that it has not seen yet.
  void pin(const LoadedModules& modules, const std::string& directory);

  /// Takes a file that the sampler has opened. That may be while another thread reads.
  void adopt(std::uint32_t number, Descriptor file);

  /// Where to look for debug files in the process's own root, unless that is ours.
  [[nodiscard]] std::string debug_directories() const;

  /// The file that was at the module's path; the caller must check that it is the right one.
  [[nodiscard]] Descriptor open(std::uint32_t number, const LoadedModule& module,
                                const std::string& directory) const;

 private:
  [[nodiscard]] std::string root() const;

  /// Unlike its path in /proc, this outlasts the process.
  Descriptor root_;
  Descriptor program_;
  mutable std::mutex mutex_;
  std::map<std::uint32_t, Descriptor> pinned_;
};

/// Empty unless `path` is a regular file: a FIFO or a device could hang us.
Descriptor open_regular_file(const std::string& path);

}  // namespace mutrace
