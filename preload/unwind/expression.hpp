#pragma once

// DWARF expressions, worked out once for an address and not for the values in a frame.

#include <cstdint>

#include "preload/common/table_bytes.hpp"
#include "preload/unwind/rule.hpp"

namespace mutrace {

/// A register plus `offset`; with `is_loaded`, the word that is stored there, plus `addend`.
struct Term {
  /// `none` if it is anything else.
  Rule::Base base;
  bool is_loaded;
  std::int16_t addend;
  std::int32_t offset;

  static Term of(Rule::Base base, std::uint64_t offset) {
    const auto narrow = static_cast<std::int32_t>(offset);
    return static_cast<std::uint64_t>(narrow) == offset ? Term{base, false, 0, narrow} : Term{};
  }
  static Term of_register(std::uint64_t number, std::uint64_t offset);

  [[nodiscard]] Rule::Location location() const { return {base, offset}; }
};

/// What `expression` gives in a frame at `address`. It covers what describes signal frames,
/// realigned frames, PLT entries and OpenSSL's assembly.
Term evaluate(TableBytes expression, std::uintptr_t address);

}  // namespace mutrace
