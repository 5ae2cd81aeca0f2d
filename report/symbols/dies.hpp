#pragma once

// Small questions about DWARF entries.

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "preload/common/kinds.hpp"

namespace mutrace {

/// Damaged debug information can nest without end.
inline constexpr int kDeepestNesting = 200;

template <typename Function>
void for_each_child(Dwarf_Die parent, Function function) {
  Dwarf_Die child;
  if (dwarf_child(&parent, &child) != 0) return;
  do {
    function(child);
  } while (dwarf_siblingof(&child, &child) == 0);
}

/// These also look at the declaration or abstract instance that `die` refers to.
std::optional<Dwarf_Word> number_in(Dwarf_Die die, unsigned attribute);
std::optional<Dwarf_Die> reference_in(Dwarf_Die die, unsigned attribute);
std::string_view text_in(Dwarf_Die die, unsigned attribute);

/// Demangled if it is a C++ name; without symbol versions, and without the suffixes by which
/// compilers mark their copies of a function.
std::string demangle(std::string_view symbol);

std::string without_anonymous_namespaces(std::string name);

/// A local function has no linkage name in GCC's DWARF, and so no parameters in `described`.
bool is_same_function(const std::string& symbol, const std::string& described);

/// The number of elements in each dimension, the outermost first.
std::vector<std::uint64_t> extents_of(Dwarf_Die array);

/// Zero if it is not known. libdw's own function fails in the units that dwz makes, which name no
/// language, and at types that have a unit of their own.
std::uint64_t size_of(Dwarf_Die type);

std::string_view linkage_name_of(Dwarf_Die die);

/// With its namespaces, classes and enclosing functions, for an entry that has no linkage name.
std::string qualified_name_of(Dwarf_Die die);

/// The way from a variable of `type` to the lock at `offset` in it, such as `.shards[2].guard`.
/// Empty, not an empty string, if the offset is in a large buffer of bytes: that is a heap.
std::optional<std::string> member_path(Dwarf_Die type, std::uint64_t offset, Kind kind);

/// Empty unless `symbol` is Rust's, in either of its manglings. The name has no hash, and reads
/// like one of C++: `<app::Cache as Drop>::drop` becomes `app::Cache::drop`.
std::optional<std::string> demangle_rust(std::string_view symbol);

}  // namespace mutrace
