#pragma once

// Names for addresses. This folder is the only one that knows libdw.

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/model/loaded_module.hpp"
#include "report/model/profile.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

class ModuleSymbols;

struct SymbolOptions {
  /// Separated by colons.
  std::string debug_directories;
  /// Zero keeps us off the network.
  std::chrono::seconds debuginfod_limit{};
  /// How long to search a module's whole DWARF for variables.
  std::chrono::milliseconds search_limit{10'000};
  /// Told the path of each module that is about to be searched.
  std::function<void(const std::string&)> on_module = {};
};

struct Variable {
  /// Such as `registry.shards[2].guard`.
  std::string path;
  std::string defined_in;
};

/// Opens a module when it is first asked about it, and looks each address up once.
class Symbolizer {
 public:
  /// `directory` is where the process started.
  Symbolizer(std::string directory, ModuleFiles& files, SymbolOptions options);
  ~Symbolizer();
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;

  /// It can serve each snapshot of one process in turn.
  void add_modules(const LoadedModules& modules) { loaded_.insert(modules.begin(), modules.end()); }

  /// The frames at a code address: the inlined ones first. Never empty.
  const std::vector<Frame>& frames_at(layout::Frame code);

  /// The start of the function around `code`, or `code` itself if that is unknown. Reads no DWARF.
  layout::Frame function_around(layout::Frame code);

  /// The function that the call at `code` calls, or nothing. It is missing from the stack if it has
  /// gone on to another by a jump.
  std::string callee_at(layout::Frame code);

  /// The variable around `data`, with an offset in place of a path. Reads no DWARF.
  std::optional<std::string> symbol_around(layout::Frame data);

  /// The lock at `data`. The source files of `users` are searched first. Empty if it lies in no
  /// variable, or in a large buffer of bytes that the program allocates from.
  std::optional<Variable> variable_at(layout::Frame data, Kind kind,
                                      std::span<const layout::Frame> users);

  /// The text of a frame's line, if the source is at hand and not newer than the module.
  std::string quote(const Frame& frame);

  /// The modules that frames_at() has been asked about.
  [[nodiscard]] std::vector<Module> modules() const;

 private:
  /// Valid until the next call.
  ModuleSymbols* module_of(layout::Frame frame);

  LoadedModules loaded_;
  std::string directory_;
  ModuleFiles& files_;
  SymbolOptions options_;
  std::chrono::steady_clock::time_point fetch_deadline_;
  /// Those that are open, the latest used first.
  std::list<std::pair<std::uint32_t, std::unique_ptr<ModuleSymbols>>> open_;
  /// Of the modules that frames_at() has been asked about.
  struct Known {
    Module description;
    std::int64_t modified_ns;
  };
  std::map<std::uint32_t, Known> known_;
  std::map<layout::Frame, std::vector<Frame>> frames_;
};

}  // namespace mutrace
