#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/model/loaded_module.hpp"

namespace mutrace {

/// The files of a process's modules, held open from early on so that they can still be read after
/// an upgrade or a rebuild has replaced them.
class ModuleFiles {
 public:
  explicit ModuleFiles(int pid);

  /// Opens the files of those modules that it has not seen yet.
  void pin(const LoadedModules& modules, const std::string& directory);

  /// The file that was at the module's path; the caller must check that it is the right one.
  [[nodiscard]] Descriptor open(std::uint32_t number, const LoadedModule& module,
                                const std::string& directory) const;

 private:
  std::string root_;
  Descriptor program_;
  std::map<std::uint32_t, Descriptor> pinned_;
};

/// Empty unless `path` is a regular file: a FIFO or a device could hang us.
Descriptor open_regular_file(const std::string& path);

}  // namespace mutrace
