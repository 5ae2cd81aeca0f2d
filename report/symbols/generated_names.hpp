#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "report/model/code.hpp"
#include "report/symbols/module_files.hpp"
#include "report/symbols/perf_map.hpp"

namespace mutrace {

/// The frames that a process's perf map gives to addresses in no module. A function has one frame,
/// however often it was compiled.
class GeneratedNames {
 public:
  /// It opens no file unless one of the stacks has such an address.
  void look_up(std::span<const std::vector<layout::Frame>> stacks, const ModuleFiles& files);

  /// Null if the map does not list it. The frame lasts as long as we do.
  [[nodiscard]] const std::vector<Frame>* frames_at(layout::Frame code) const;

  /// Empty if no map was found.
  [[nodiscard]] std::optional<Module> module() const;

 private:
  std::optional<PerfMap> map_;
  /// Code that has lost its name goes by its address.
  std::map<std::pair<GeneratedName, std::uint64_t>, std::vector<Frame>> by_name_;
  std::map<layout::Frame, const std::vector<Frame>*> by_address_;
};

}  // namespace mutrace
