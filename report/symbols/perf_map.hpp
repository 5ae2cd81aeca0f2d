#pragma once

// A perf map has a line for each piece of generated code: its start and its size in hexadecimal,
// and a name. It says nothing of when that code was there.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "report/base/descriptor.hpp"

namespace mutrace {

struct GeneratedName {
  std::string function;
  std::string file = {};

  friend auto operator<=>(const GeneratedName&, const GeneratedName&) = default;
};

/// Leaves out what differs between two compilations of one function.
GeneratedName name_in_map(std::string_view text);

struct MapNames {
  struct Entry {
    GeneratedName name;
    /// Another function has had that address too.
    bool is_reused = false;
  };
  /// For each address that was asked for. Its name is empty if no line has it.
  std::vector<Entry> entries;
  std::uint64_t bad_lines = 0;
  /// It lists the JVM's interpreter.
  bool is_javas = false;
};

/// Reads the file once, and keeps only what it says of `addresses`, which are sorted. Empty if its
/// lines overlap so much that this would take long.
std::optional<MapNames> read_perf_map(const Descriptor& file,
                                      std::span<const std::uint64_t> addresses);

}  // namespace mutrace
