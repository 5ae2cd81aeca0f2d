#pragma once

// A function that ends in a call may jump there instead, and is then on no stack. The call sites in
// DWARF say what its caller called, and where that can have jumped to.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/symbols/module_symbols.hpp"

namespace mutrace {

/// The function that a call has led to.
struct Destination {
  /// Empty if it is in another module.
  std::optional<std::uint64_t> start;
  /// Empty for the innermost call of a stack, which goes to a function of ours.
  std::optional<std::string> name;
};

/// How a call got there.
struct Route {
  struct Jump {
    /// Inside the instruction; or if that is not known, the function's start.
    std::uint64_t address;
    bool is_known;
    std::string function;
  };
  /// The innermost first.
  std::vector<Jump> jumps;
  /// The name by which the destination was called, or nothing.
  std::string called;
};

/// Of the call at `address` in `caller`.
Route find_route(ModuleSymbols& module, std::uint64_t address, const DwarfIndex::Around& caller,
                 const Destination& destination);

}  // namespace mutrace
