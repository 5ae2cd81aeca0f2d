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

/// What a perf map must fit, to be that of a process.
struct MapOwner {
  /// In its own pid namespace. Zero if there is no such process.
  std::int32_t pid = 0;
  std::uint32_t user = 0;
  std::int64_t started_realtime_ns = 0;
};

/// By the number that a layout::Frame has.
using LoadedModules = std::map<std::uint32_t, LoadedModule>;

}  // namespace mutrace
