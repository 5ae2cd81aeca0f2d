#pragma once

#include <elfutils/libdw.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Finds functions and variables in one module's DWARF, reading only the units that it must.
class DwarfIndex {
 public:
  struct FoundVariable {
    Dwarf_Die die;
    std::string defined_in;
  };

  /// `shift` turns an address of the module's file into one of the DWARF's.
  DwarfIndex(Dwarf* dwarf, std::uint64_t shift);

  /// Function, file and line, the inlined frames first. Empty if the address is not described.
  /// `symbol` is the demangled name of the function around it, if known.
  std::vector<Frame> frames_at(std::uint64_t address, const std::string& symbol);

  /// The variable that starts at `address`. Nothing leads from data to its unit, so the units of
  /// the code addresses in `users` come first, and then all others until `limit` has been spent.
  std::optional<FoundVariable> variable_at(std::uint64_t address, std::string_view symbol,
                                           std::span<const std::uint64_t> users,
                                           std::chrono::milliseconds limit);

 private:
  template <typename T>
  struct Range {
    std::uint64_t start;
    std::uint64_t end;
    T value;
  };

  struct Unit {
    /// Has the address ranges and the line table.
    Dwarf_Die skeleton;
    /// Has the rest. With split DWARF it is in another file.
    std::optional<Dwarf_Die> contents;
    std::vector<Range<Dwarf_Die>> functions;
  };

  Unit* unit_at(std::uint64_t address);
  void index(Unit& unit);
  void index_scope(Unit& unit, Dwarf_Die scope, int depth);
  void index_variable(Unit& unit, Dwarf_Die variable);
  const std::string& name_of(Dwarf_Die function);

  std::uint64_t shift_;
  std::vector<Unit> units_;
  std::vector<Range<std::size_t>> unit_ranges_;
  std::size_t units_searched_ = 0;
  std::chrono::steady_clock::duration time_searched_{};
  std::unordered_map<std::uint64_t, FoundVariable> variables_;
  std::unordered_map<std::string_view, Dwarf_Die> declarations_;
  std::unordered_map<const void*, std::string> names_;
};

}  // namespace mutrace
