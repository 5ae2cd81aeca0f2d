#pragma once

#include <optional>
#include <string>
#include <vector>

namespace mutrace {

/// What an ELF file says about how it will be loaded.
struct Executable {
  int word_size = 0;
  int machine = 0;
  /// The loader. Empty if it has none.
  std::string interpreter;
  /// Only libraries have one, the loader among them.
  bool has_soname = false;
  std::vector<std::string> needed;

  [[nodiscard]] bool is_static() const { return interpreter.empty() && !has_soname; }
  [[nodiscard]] bool is_for_machine_of(const Executable& other) const {
    return machine == other.machine && word_size == other.word_size;
  }
};

/// Empty for a file that cannot be read, or is no ELF file.
std::optional<Executable> read_executable(const std::string& path);

}  // namespace mutrace
