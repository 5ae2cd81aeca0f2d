#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/model/loaded_module.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

struct Variable {
  /// Such as `registry.shards[2].guard`.
  std::string path;
  std::string defined_in;
};

/// All that the analysis of a snapshot asks of the program's files. A test has stored answers.
class CodeNames {
 public:
  CodeNames() = default;
  virtual ~CodeNames() = default;
  CodeNames(const CodeNames&) = delete;
  CodeNames& operator=(const CodeNames&) = delete;

  /// It can serve each snapshot of one process in turn.
  virtual void add_modules(const LoadedModules& modules) = 0;

  /// Told all the stacks of a snapshot, before any is asked for.
  virtual void expect(std::span<const std::vector<layout::Frame>> /*stacks*/) {}

  /// The frames of a stack, innermost first, with those of inlined calls and of tail calls. They
  /// last as long as we do.
  virtual std::vector<const Frame*> frames_of(std::span<const layout::Frame> stack) = 0;

  /// The start of the function around `code`, or `code` itself if that is unknown. Reads no DWARF.
  virtual layout::Frame function_around(layout::Frame code) = 0;

  /// The function that the call at `code` calls, or nothing. It is missing from the stack if it has
  /// gone on to another by a jump.
  virtual std::string callee_at(layout::Frame code) = 0;

  /// The variable around `data`, or else its module, and the offset in that. Empty if it is in no
  /// module. Reads no DWARF.
  virtual std::string name_of(layout::Frame data) = 0;
  virtual bool has_symbol(layout::Frame data) = 0;

  /// The lock at `data`. The source files of `users` are searched first. Empty if it lies in no
  /// module, or in a large buffer of bytes that the program allocates from.
  virtual std::optional<Variable> variable_at(layout::Frame data, Kind kind,
                                              std::span<const layout::Frame> users) = 0;

  /// Empty if `data` is in no module.
  virtual std::optional<StaticPlace> place_of(layout::Frame data) = 0;

  /// The text of a frame's line, if the source is at hand and not newer than the module or the run.
  virtual std::string quote(const Frame& frame, std::int64_t ran_ns) = 0;

  /// The modules that frames and variables have been asked for, and the program.
  virtual std::vector<Module> modules() = 0;
};

}  // namespace mutrace
