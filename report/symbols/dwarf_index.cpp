#include "report/symbols/dwarf_index.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "report/symbols/dies.hpp"

namespace mutrace {
namespace {

/// Code that the linker dropped is left at address 0.
template <typename Function>
void for_each_range(Dwarf_Die die, Function function) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    if (start > 1 && start < end) function(start, end);
  }
}

template <typename Ranges>
auto* range_at(Ranges& ranges, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &Ranges::value_type::start);
  return after != ranges.begin() && address < std::prev(after)->end ? &*std::prev(after) : nullptr;
}

std::string full_path(Dwarf_Die unit, const char* file) {
  if (file == nullptr) return {};
  const std::filesystem::path directory = text_in(unit, DW_AT_comp_dir);
  // With a relative directory, libdw has already put it in front.
  return (directory.is_absolute() ? directory / file : file).lexically_normal();
}

/// Appends the inlined calls in `scope` that contain `address`, outermost first.
void find_inlined_calls(Dwarf_Die scope, std::uint64_t address, std::vector<Dwarf_Die>& calls) {
  for (int depth = 0; depth < kDeepestNesting; ++depth) {
    std::optional<Dwarf_Die> inner;
    for_each_child(scope, [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (!inner && (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
          dwarf_haspc(&child, address) == 1) {
        inner = child;
      }
    });
    if (!inner) return;
    scope = *inner;
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) calls.push_back(scope);
  }
}

std::optional<std::uint64_t> static_address_of(Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_attr(&variable, DW_AT_location, &location) == nullptr ||
      dwarf_getlocation(&location, &operations, &count) != 0 || count != 1) {
    return std::nullopt;
  }
  if (operations->atom == DW_OP_addr) return operations->number;
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  if ((operations->atom == DW_OP_addrx || operations->atom == DW_OP_GNU_addr_index) &&
      dwarf_getlocation_attr(&location, operations, &indexed) == 0 &&
      dwarf_formaddr(&indexed, &address) == 0) {
    return address;
  }
  return std::nullopt;
}

}  // namespace

/// From the units' own ranges, since Clang writes no .debug_aranges.
DwarfIndex::DwarfIndex(Dwarf* dwarf, std::uint64_t shift) : shift_(shift) {
  Dwarf_CU* unit = nullptr;
  std::uint8_t type = 0;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf, unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    for_each_range(die, [&](auto start, auto end) {
      unit_ranges_.push_back({start, end, units_.size()});
    });
    units_.push_back({die, std::nullopt, {}});
  }
  // Every unit with a copy of an inline function claims the one that the linker kept: the first's.
  std::ranges::stable_sort(unit_ranges_, {}, &Range<std::size_t>::start);
  std::uint64_t covered = 0;
  std::erase_if(unit_ranges_, [&](const auto& range) {
    return std::exchange(covered, std::max(covered, range.end)) >= range.end;
  });
}

DwarfIndex::Unit* DwarfIndex::unit_at(std::uint64_t address) {
  const auto* const range = range_at(unit_ranges_, address);
  if (range == nullptr) return nullptr;
  index(units_[range->value]);
  return &units_[range->value];
}

void DwarfIndex::index(Unit& unit) {
  if (unit.contents) return;
  std::uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.skeleton.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  unit.contents = type == DW_UT_skeleton && split.addr != nullptr ? split : unit.skeleton;
  index_scope(unit, *unit.contents, 0);
  std::ranges::stable_sort(unit.functions, {}, &Range<Dwarf_Die>::start);
}

void DwarfIndex::index_scope(Unit& unit, Dwarf_Die scope, int depth) {
  if (depth > kDeepestNesting) return;
  const int scope_tag = dwarf_tag(&scope);
  const bool is_local = scope_tag != DW_TAG_compile_unit && scope_tag != DW_TAG_namespace;
  for_each_child(scope, [&](Dwarf_Die child) {
    switch (dwarf_tag(&child)) {
      case DW_TAG_subprogram:
        if (dwarf_hasattr(&child, DW_AT_declaration) != 0) break;
        for_each_range(child, [&](auto start, auto end) {
          unit.functions.push_back({start, end, child});
        });
        [[fallthrough]];
      case DW_TAG_namespace:
      case DW_TAG_module:
      case DW_TAG_lexical_block:
        index_scope(unit, child, depth + 1);
        break;
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_enumeration_type:
      case DW_TAG_union_type:
        // GCC defines the members of local classes, lambdas among them, inside the class, and rustc
        // may do so with any.
        if (is_local || dwarf_srclang(&unit.skeleton) == DW_LANG_Rust)
          index_scope(unit, child, depth + 1);
        break;
      case DW_TAG_variable:
        index_variable(unit, child);
        break;
      default:
        break;
    }
  });
}

void DwarfIndex::index_variable(Unit& unit, Dwarf_Die variable) {
  if (const auto address = static_address_of(variable)) {
    const std::string name(text_in(unit.contents.value_or(unit.skeleton), DW_AT_name));
    variables_.try_emplace(*address, FoundVariable{variable, name == "<artificial>" ? "" : name});
  } else if (dwarf_hasattr(&variable, DW_AT_external) != 0) {
    const std::string_view linkage = linkage_name_of(variable);
    declarations_.try_emplace(linkage.empty() ? text_in(variable, DW_AT_name) : linkage, variable);
  }
}

const std::string& DwarfIndex::name_of(Dwarf_Die function) {
  const Dwarf_Die abstract = reference_in(function, DW_AT_abstract_origin).value_or(function);
  const auto [known, is_new] = names_.try_emplace(abstract.addr);
  if (is_new) {
    const std::string_view linkage = linkage_name_of(function);
    known->second = linkage.starts_with("_Z") ? demangle(linkage) : qualified_name_of(function);
  }
  return known->second;
}

std::vector<Frame> DwarfIndex::frames_at(std::uint64_t address, const std::string& symbol) {
  address += shift_;
  Unit* const unit = unit_at(address);
  if (unit == nullptr) return {};
  std::vector<Dwarf_Die> calls;
  if (const auto* const function = range_at(unit->functions, address)) {
    calls.push_back(function->value);
    find_inlined_calls(function->value, address, calls);
  }

  Frame frame;
  if (Dwarf_Line* const line = dwarf_getsrc_die(&unit->skeleton, address)) {
    int number = 0;
    dwarf_lineno(line, &number);
    frame.line = number;
    frame.file = full_path(unit->skeleton, dwarf_linesrc(line, nullptr, nullptr));
  }
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit->skeleton, &files, nullptr);

  std::vector<Frame> frames;
  for (; calls.size() > 1; calls.pop_back()) {
    frame.function = name_of(calls.back());
    frame.inlined = true;
    frames.push_back(std::exchange(frame, {}));
    frame.line = number_in(calls.back(), DW_AT_call_line).value_or(0);
    if (const auto file = number_in(calls.back(), DW_AT_call_file)) {
      frame.file = full_path(unit->skeleton, dwarf_filesrc(files, *file, nullptr, nullptr));
    }
  }
  // The symbol is as good, and a local function has no linkage name in GCC's DWARF. But of
  // functions that the linker folded into one, the line belongs to the one that the DWARF names.
  const bool symbol_agrees =
      calls.empty() ||
      symbol.find(
          text_in(calls[0], DW_AT_name).substr(0, text_in(calls[0], DW_AT_name).find('<'))) !=
          std::string::npos;
  frame.function = symbol_agrees && (calls.empty() || !symbol.empty()) ? symbol : name_of(calls[0]);
  frames.push_back(std::move(frame));
  return frames;
}

std::optional<DwarfIndex::FoundVariable> DwarfIndex::variable_at(
    std::uint64_t address, std::string_view symbol, std::span<const std::uint64_t> users,
    std::chrono::milliseconds limit) {
  const auto known = [&]() -> std::optional<FoundVariable> {
    if (const auto found = variables_.find(address + shift_); found != variables_.end()) {
      return found->second;
    }
    // A declaration will do, unless it leaves the type incomplete.
    const auto declared = declarations_.find(symbol);
    if (declared == declarations_.end()) return std::nullopt;
    auto type = reference_in(declared->second, DW_AT_type);
    Dwarf_Word size = 0;
    if (!type || dwarf_aggregate_size(&*type, &size) != 0) return std::nullopt;
    return FoundVariable{declared->second, ""};
  };
  for (const std::uint64_t user : users) {
    if (variables_.contains(address + shift_)) break;
    unit_at(user + shift_);
  }
  while (!known() && units_searched_ < units_.size() && time_searched_ < limit) {
    const auto start = std::chrono::steady_clock::now();
    index(units_[units_searched_++]);
    time_searched_ += std::chrono::steady_clock::now() - start;
  }
  return known();
}

}  // namespace mutrace
