#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "report/base/descriptor.hpp"
#include "report/model/loaded_module.hpp"
#include "report/model/run.hpp"
#include "report/symbols/calls.hpp"
#include "report/symbols/debug_files.hpp"

namespace mutrace {

/// The files of a process's modules, held open from early on so that they can still be read after
/// an upgrade or a rebuild has replaced them.
class ModuleFiles {
 public:
  /// `pid` may be any living thread's id, or 0 if the process is no more.
  explicit ModuleFiles(int pid, MapOwner owner = {});

  /// Opens the files of those modules that it has not seen yet.
  void pin(const LoadedModules& modules, const std::string& directory);

  /// Takes a file that the sampler has opened. That may be while another thread reads.
  void adopt(std::uint32_t number, Descriptor file);

  /// Where to look for debug files in the process's own root, unless that is ours.
  [[nodiscard]] std::string debug_directories() const;

  /// The file that was loaded, or one with its build id, or a copy from memory. Never another.
  [[nodiscard]] Descriptor open(std::uint32_t number, const LoadedModule& module,
                                const std::string& directory) const;

  struct MapFile {
    PerfMap about;
    /// None unless it is fit to be read.
    Descriptor file = {};
  };
  /// Empty if there is none. Anybody can write to its directory, and it outlasts its process.
  [[nodiscard]] std::optional<MapFile> open_perf_map() const;

  /// Of the process's memory. It reads nothing once that has ended, or if we may not.
  [[nodiscard]] ReadBytes open_memory() const;

 private:
  [[nodiscard]] std::string root() const;
  [[nodiscard]] std::string in_process(std::string_view name) const;
  [[nodiscard]] Descriptor open_mapped(const LoadedModule& module) const;

  using Pinned = std::shared_ptr<const Descriptor>;
  /// The workers of a server have the same files. Null if too many are open.
  static Pinned share(Descriptor file);

  /// Its directory in /proc, which stays with this process whoever gets its id next.
  Descriptor process_;
  /// Unlike its path in /proc, this outlasts the process.
  Descriptor root_;
  Descriptor program_;
  MapOwner owner_;
  /// Its /tmp. A container's is unmounted when that ends.
  Pinned temporary_files_;
  mutable std::mutex mutex_;
  std::map<std::uint32_t, Pinned> pinned_;
};

layout::FileVersion version_of(const Descriptor& file);

/// Makes a file of the module that is loaded at `base`, for when an upgrade has taken its own away.
/// It has the code, the unwind tables, the build id and the exported names. Empty on failure.
Descriptor copy_from_memory(std::uint64_t base, const ReadBytes& read);

bool is_copy_from_memory(const Descriptor& file);

}  // namespace mutrace
