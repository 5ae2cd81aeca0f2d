#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "preload/common/layout/code.hpp"

namespace mutrace {

/// A module as the process saw it.
struct LoadedModule {
  std::string path;
  std::uint64_t bias = 0;
  std::vector<std::uint8_t> build_id;
  layout::FileVersion file{};
  bool is_program = false;
  /// Its first mapping, and the kernel's name for the file there, if the recorder has seen those.
  layout::Mapping mapping{};
  std::string mapped_name = {};
};

/// By the number that a layout::Frame has.
using LoadedModules = std::map<std::uint32_t, LoadedModule>;

}  // namespace mutrace
