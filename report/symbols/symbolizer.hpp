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

#include "report/symbols/code_names.hpp"
#include "report/symbols/generated_names.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

class ModuleSymbols;

/// The modules that are open, the latest used first. The workers of a server have the same ones, so
/// their symbolizers can share this, one at a time.
struct OpenModule;
using OpenModules = std::list<std::shared_ptr<OpenModule>>;

struct SymbolOptions {
  /// Separated by colons.
  std::string debug_directories;
  /// Zero keeps us off the network.
  std::chrono::seconds debuginfod_limit{};
  /// How long to search a module's whole DWARF for variables.
  std::chrono::milliseconds search_limit{10'000};
  /// Told the path of each module that is about to be searched.
  std::function<void(const std::string&)> on_module = {};
  std::shared_ptr<OpenModules> open = std::make_shared<OpenModules>();
};

/// Opens a module when it is first asked about it, and looks each address up once.
class Symbolizer : public CodeNames {
 public:
  /// `directory` is where the process started.
  Symbolizer(std::string directory, ModuleFiles& files, SymbolOptions options);
  ~Symbolizer() override;

  void add_modules(const LoadedModules& modules) override {
    loaded_.insert(modules.begin(), modules.end());
  }
  void expect(std::span<const std::vector<layout::Frame>> stacks) override {
    generated_.look_up(stacks, files_);
  }
  std::vector<const Frame*> frames_of(std::span<const layout::Frame> stack) override;
  layout::Frame function_around(layout::Frame code) override;
  std::string callee_at(layout::Frame code) override;
  std::string name_of(layout::Frame data) override;
  bool has_symbol(layout::Frame data) override;
  std::optional<Variable> variable_at(layout::Frame data, Kind kind,
                                      std::span<const layout::Frame> users) override;
  std::optional<StaticPlace> place_of(layout::Frame data) override;
  std::string quote(const Frame& frame, std::int64_t ran_ns) override;
  std::vector<Module> modules() override;

  /// What can be had of one module, which is then among modules().
  Module inspect(std::uint32_t number);

 private:
  /// Of functions that were folded into one, `called` names the one that is meant.
  const std::vector<Frame>& frames_at(layout::Frame code, const std::string& called);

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
  GeneratedNames generated_;
  std::string directory_;
  ModuleFiles& files_;
  SymbolOptions options_;
  std::shared_ptr<DebugFiles> debug_files_;
  std::chrono::steady_clock::time_point fetch_deadline_;
  struct Known {
    Module description;
    std::int64_t modified_ns;
  };
  std::map<std::uint32_t, Known> known_;
  std::map<std::pair<layout::Frame, std::string>, std::vector<Frame>> frames_;
  std::map<std::tuple<layout::Frame, layout::Frame, std::string>, Between> between_;
};

}  // namespace mutrace
