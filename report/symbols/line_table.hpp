#pragma once

// libdw sorts a unit's lines by address, and so mixes those of code that the linker has dropped or
// folded with those of the code that is there now. Only the sequences tell them apart.

#include <cstdint>
#include <span>
#include <vector>

namespace mutrace {

struct LineRow {
  std::uint64_t address;
  /// As the unit's table of files counts them.
  std::uint32_t file;
  std::uint32_t line;

  friend bool operator==(LineRow, LineRow) = default;
};

/// The lines of one stretch of code. Never empty.
struct LineSequence {
  std::vector<LineRow> rows;
  std::uint64_t end;
  /// That of the first row, even if another at the same address has taken its place.
  std::uint32_t first_line;

  /// `address` must lie in it.
  [[nodiscard]] LineRow at(std::uint64_t address) const;
};

/// Runs the line program that `bytes` begin with, of DWARF 2 to 5, up to any damage.
std::vector<LineSequence> read_line_program(std::span<const std::uint8_t> bytes);

}  // namespace mutrace
