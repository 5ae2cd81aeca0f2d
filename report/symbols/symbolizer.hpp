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

  /// The frames of a stack, innermost first, with those of inlined calls and of tail calls. They
  /// last as long as we do.
  std::vector<const Frame*> frames_of(std::span<const layout::Frame> stack);

  /// Those at one address, the inlined ones first. Never empty. Of functions that were folded into
  /// one, `called` names the one that is meant.
  const std::vector<Frame>& frames_at(layout::Frame code, const std::string& called = "");

  /// Makes up an address that has these frames.
  layout::Frame address_for(std::vector<Frame> frames);

  /// The start of the function around `code`, or `code` itself if that is unknown. Reads no DWARF.
  layout::Frame function_around(layout::Frame code);

  /// The function that the call at `code` calls, or nothing. It is missing from the stack if it has
  /// gone on to another by a jump.
  std::string callee_at(layout::Frame code);

  /// The variable around `data`, or else its module, and the offset in that. Empty if it is in no
  /// module. Reads no DWARF.
  std::string name_of(layout::Frame data);
  bool has_symbol(layout::Frame data);

  /// The lock at `data`. The source files of `users` are searched first. Empty if it lies in no
  /// module, or in a large buffer of bytes that the program allocates from.
  std::optional<Variable> variable_at(layout::Frame data, Kind kind,
                                      std::span<const layout::Frame> users);

  /// Empty if `data` is in no module.
  std::optional<StaticPlace> place_of(layout::Frame data);

  /// The text of a frame's line, if the source is at hand and not newer than the module or the run.
  std::string quote(const Frame& frame, std::int64_t ran_ns);

  /// What can be had of one module, which is then among those below.
  Module inspect(std::uint32_t number);

  /// The modules that frames and variables have been asked for, and the program.
  [[nodiscard]] std::vector<Module> modules() const;

 private:
  /// Valid until the next call.
  ModuleSymbols* module_of(layout::Frame frame);
  void note(std::uint32_t number, const ModuleSymbols& module);

  /// The frames of the tail calls between two of a stack, and the name that the inner was called
  /// by.
  struct Between {
    std::vector<Frame> frames;
    std::string called;
  };
  const Between& between(layout::Frame outer, const std::string& called, layout::Frame inner);

  LoadedModules loaded_;
  std::string directory_;
  ModuleFiles& files_;
  SymbolOptions options_;
  DebugFiles debug_files_;
  std::chrono::steady_clock::time_point fetch_deadline_;
  /// Those that are open, the latest used first.
  std::list<std::pair<std::uint32_t, std::unique_ptr<ModuleSymbols>>> open_;
  struct Known {
    Module description;
    std::int64_t modified_ns;
  };
  std::map<std::uint32_t, Known> known_;
  std::map<std::pair<layout::Frame, std::string>, std::vector<Frame>> frames_;
  std::map<std::tuple<layout::Frame, layout::Frame, std::string>, Between> between_;
  std::uint64_t addresses_made_ = 0;
};

}  // namespace mutrace
