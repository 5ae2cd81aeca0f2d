#pragma once

#include <elfutils/libdw.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "report/model/profile.hpp"
#include "report/symbols/line_table.hpp"
#include "report/symbols/ranges.hpp"

namespace mutrace {

/// Finds functions, calls and variables in one module's DWARF, reading only the units that it must.
class DwarfIndex {
 public:
  struct FoundVariable {
    Dwarf_Die die;
    std::string defined_in;
  };

  /// What the symbol table says of the function around an address.
  struct Around {
    /// Demangled, or empty.
    std::string name;
    std::uint64_t start = 0;
    /// The code is that of other functions too, so only one of this name will do.
    bool is_folded = false;
  };

  struct Call {
    /// Inside the instruction.
    std::uint64_t address = 0;
    /// Demangled and mangled. Empty for a call through a pointer.
    std::string callee;
    std::string_view symbol;
    /// Where the callee starts, if it is in the same unit.
    std::optional<std::uint64_t> entry;
  };

  /// `shift` turns an address of the module's file into one of the DWARF's. Without the file that
  /// dwz has moved them to, the entries have no names to be trusted.
  DwarfIndex(Dwarf* dwarf, std::uint64_t shift, bool has_names);

  [[nodiscard]] bool covers(std::uint64_t address) const {
    return !unit_ranges_.at(address + shift_).empty();
  }

  /// Function, file and line, the inlined frames first. Empty if the address is not described.
  std::vector<Frame> frames_at(std::uint64_t address, const Around& around);

  /// The call that returns to just after `address`.
  std::optional<Call> call_at(std::uint64_t address, const Around& around);
  /// The jumps to other functions in the one that `around` describes.
  std::vector<Call> tail_calls_in(const Around& around);

  /// The variable that starts at `address`. Nothing leads from data to its unit, so the units of
  /// the code addresses in `users` come first, and then all others until `limit` has been spent.
  std::optional<FoundVariable> variable_at(std::uint64_t address, std::string_view symbol,
                                           std::span<const std::uint64_t> users,
                                           std::chrono::milliseconds limit);

  /// The first .dwo file that was wanted in vain, or nothing.
  [[nodiscard]] const std::string& missing_dwo() const { return missing_dwo_; }

 private:
  struct Unit {
    /// Has the address ranges and the line table.
    Dwarf_Die skeleton;
    /// Has the rest. With split DWARF it is in another file.
    std::optional<Dwarf_Die> contents = {};
    bool lacks_dwo = false;
    Ranges<Dwarf_Die> functions = {};
    std::optional<Ranges<LineSequence>> lines = {};
  };

  struct Function {
    Unit* unit = nullptr;
    std::optional<Dwarf_Die> die;
  };

  /// A function's call sites, by an address inside each.
  struct Site {
    Dwarf_Die die;
    bool is_tail_call;
  };
  using Sites = std::map<std::uint64_t, Site>;

  void for_each_range(Dwarf_Die die, const auto& visit) const;
  Function function_at(std::uint64_t address, const Around& around);
  Frame line_at(Function function, std::uint64_t address);
  const Sites& sites_in(Dwarf_Die function);
  Call call_of(const Unit& unit, std::uint64_t address, Dwarf_Die site);
  void index(Unit& unit);
  void index_scope(Unit& unit, Dwarf_Die scope, int depth);
  void index_variable(Unit& unit, Dwarf_Die variable);
  const std::string& name_of(Dwarf_Die function);

  std::uint64_t shift_;
  bool has_names_;
  /// What the linker has dropped is left at or near address 0, and so below this.
  std::uint64_t first_code_ = UINT64_MAX;
  std::span<const std::uint8_t> line_programs_;
  std::vector<Unit> units_;
  Ranges<std::size_t> unit_ranges_;
  std::size_t units_searched_ = 0;
  std::chrono::steady_clock::duration time_searched_{};
  std::string missing_dwo_;
  std::unordered_map<std::uint64_t, FoundVariable> variables_;
  std::unordered_map<std::string_view, Dwarf_Die> declarations_;
  /// These go by where an entry lies in memory.
  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<const void*, Sites> sites_;
  std::unordered_set<const void*> imported_;
};

}  // namespace mutrace
