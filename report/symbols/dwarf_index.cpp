#include "report/symbols/dwarf_index.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "preload/common/text.hpp"
#include "report/symbols/dies.hpp"
#include "report/symbols/elf_image.hpp"

namespace mutrace {
namespace {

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

std::string file_in(Dwarf_Die unit, std::uint64_t number) {
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  return full_path(unit, dwarf_filesrc(files, number, nullptr, nullptr));
}

/// DWARF 4 has GNU's forms of these.
void find_call_sites(Dwarf_Die scope, int depth, const auto& visit) {
  for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        depth < kDeepestNesting)
      find_call_sites(child, depth + 1, visit);
    if (tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site) return;
    const bool is_tail_call = dwarf_hasattr(&child, DW_AT_call_tail_call) != 0 ||
                              dwarf_hasattr(&child, DW_AT_GNU_tail_call) != 0;
    for (const unsigned attribute : {DW_AT_call_return_pc, DW_AT_low_pc, DW_AT_call_pc}) {
      Dwarf_Attribute found;
      Dwarf_Addr address = 0;
      if (dwarf_formaddr(dwarf_attr(&child, attribute, &found), &address) == 0)
        return visit(attribute == DW_AT_call_pc ? address : address - 1, child, is_tail_call);
    }
  });
}

}  // namespace

void DwarfIndex::for_each_range(Dwarf_Die die, const auto& visit) const {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    if (start >= first_code_ && start < end) visit(start, end);
  }
}

/// From the units' own ranges, since Clang writes no .debug_aranges.
DwarfIndex::DwarfIndex(Dwarf* dwarf, std::uint64_t shift, bool has_names)
    : shift_(shift), has_names_(has_names) {
  for_each_section(dwarf_getelf(dwarf), [&](auto name, Elf_Scn* section, const GElf_Shdr& header) {
    if ((header.sh_flags & SHF_EXECINSTR) != 0) first_code_ = std::min(first_code_, header.sh_addr);
    if (name != ".debug_line" && name != ".zdebug_line") return;
    // libdw has unpacked it.
    if (const Elf_Data* const data = elf_getdata(section, nullptr);
        data != nullptr && data->d_buf != nullptr)
      line_programs_ = {static_cast<const std::uint8_t*>(data->d_buf), data->d_size};
  });
  Dwarf_CU* unit = nullptr;
  std::uint8_t type = 0;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf, unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    for_each_range(die, [&](auto start, auto end) { unit_ranges_.add(start, end, units_.size()); });
    units_.push_back({die});
  }
  unit_ranges_.sort();
}

/// Every unit with a copy of an inline function claims the one that the linker kept: the first's.
DwarfIndex::Function DwarfIndex::function_at(std::uint64_t address, const Around& around) {
  for (const auto* const claim : unit_ranges_.at(address)) {
    Unit& unit = units_[claim->value];
    index(unit);
    Function found{&unit, {}};
    for (const auto* const function : unit.functions.at(address)) {
      if (around.is_folded && !is_same_function(around.name, name_of(function->value))) continue;
      found.die = function->value;
      if (function->start == around.start + shift_) break;
    }
    if (found.die || !around.is_folded) return found;
  }
  return {};
}

void DwarfIndex::index(Unit& unit) {
  if (unit.contents) return;
  std::uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.skeleton.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  unit.lacks_dwo = type == DW_UT_skeleton && split.addr == nullptr;
  unit.contents = type == DW_UT_skeleton && !unit.lacks_dwo ? split : unit.skeleton;
  index_scope(unit, *unit.contents, 0);
  unit.functions.sort();
  if (!unit.lacks_dwo || !missing_dwo_.empty()) return;
  const std::string name(text_in(unit.skeleton, DW_AT_dwo_name));
  missing_dwo_ = full_path(
      unit.skeleton, (name + std::string(text_in(unit.skeleton, DW_AT_GNU_dwo_name))).c_str());
}

void DwarfIndex::index_scope(Unit& unit, Dwarf_Die scope, int depth) {
  if (depth > kDeepestNesting) return;
  const int scope_tag = dwarf_tag(&scope);
  const bool is_local = scope_tag != DW_TAG_compile_unit && scope_tag != DW_TAG_partial_unit &&
                        scope_tag != DW_TAG_namespace;
  for_each_child(scope, [&](Dwarf_Die child) {
    switch (dwarf_tag(&child)) {
      case DW_TAG_subprogram:
        if (dwarf_hasattr(&child, DW_AT_declaration) != 0) break;
        for_each_range(child, [&](auto start, auto end) { unit.functions.add(start, end, child); });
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
      case DW_TAG_imported_unit:
        if (const auto part = reference_in(child, DW_AT_import);
            part && imported_.insert(part->addr).second)
          index_scope(unit, *part, depth + 1);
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
  if (is_new && has_names_) {
    const std::string_view linkage = linkage_name_of(function);
    known->second = linkage.starts_with("_Z") ? demangle(linkage) : qualified_name_of(function);
  }
  return known->second;
}

Frame DwarfIndex::line_at(Function function, std::uint64_t address) {
  Unit& unit = *function.unit;
  if (!unit.lines) {
    Ranges<LineSequence>& lines = unit.lines.emplace();
    const std::uint64_t offset = number_in(unit.skeleton, DW_AT_stmt_list).value_or(UINT64_MAX);
    for (LineSequence& each : read_line_program(
             line_programs_.subspan(std::min<std::uint64_t>(offset, line_programs_.size())))) {
      const auto [start, end] = std::pair(each.rows[0].address, each.end);
      if (start >= first_code_) lines.add(start, end, std::move(each));
    }
    lines.sort();
  }
  const auto sequences = unit.lines->at(address);
  if (sequences.empty()) return {};
  // Of functions that were folded into one, each has a sequence that begins at its own head.
  const std::uint64_t head =
      function.die ? number_in(*function.die, DW_AT_decl_line).value_or(0) : 0;
  const LineRow row = std::ranges::min(sequences, {}, [&](const auto* sequence) {
                        return sequence->value.first_line - head;
                      })->value.at(address);
  return {.file = file_in(unit.skeleton, row.file), .line = row.line};
}

std::vector<Frame> DwarfIndex::frames_at(std::uint64_t address, const Around& around) {
  address += shift_;
  const Function function = function_at(address, around);
  if (function.unit == nullptr) return {};
  Frame frame = line_at(function, address);
  // A line of a header is most likely that of a function that was inlined, and we cannot name it.
  const std::string extension = std::filesystem::path(frame.file).extension();
  if (function.unit->lacks_dwo && !position_in(".c .cc .cpp .cxx .c++ .C", extension)) return {};

  std::vector<Dwarf_Die> calls;
  if (function.die) find_inlined_calls(*function.die, address, calls);
  std::vector<Frame> frames;
  for (; !calls.empty(); calls.pop_back()) {
    frame.function = name_of(calls.back());
    frame.inlined = true;
    frames.push_back(std::exchange(frame, {}));
    frame.line = number_in(calls.back(), DW_AT_call_line).value_or(0);
    if (const auto file = number_in(calls.back(), DW_AT_call_file))
      frame.file = file_in(function.unit->skeleton, *file);
  }
  // The symbol is as good or better, unless it is only another name for the function.
  const std::string_view own = function.die && has_names_ ? text_in(*function.die, DW_AT_name) : "";
  const bool agrees =
      !around.name.empty() && around.name.find(own.substr(0, own.find('<'))) != std::string::npos;
  frame.function = agrees || !function.die ? around.name : name_of(*function.die);
  frames.push_back(std::move(frame));
  return frames;
}

const DwarfIndex::Sites& DwarfIndex::sites_in(Dwarf_Die function) {
  const auto [known, is_new] = sites_.try_emplace(function.addr);
  Sites& sites = known->second;
  if (is_new && has_names_) {
    find_call_sites(function, 0, [&](std::uint64_t address, Dwarf_Die site, bool is_tail_call) {
      sites.emplace(address, Site{site, is_tail_call});
    });
  }
  return sites;
}

DwarfIndex::Call DwarfIndex::call_of(const Unit& unit, std::uint64_t address, Dwarf_Die site) {
  Call call{address - shift_};
  auto callee = reference_in(site, DW_AT_call_origin);
  if (!callee) callee = reference_in(site, DW_AT_abstract_origin);
  if (!callee) return call;
  call.callee = name_of(*callee);
  call.symbol = linkage_name_of(*callee);
  if (call.symbol.empty()) call.symbol = text_in(*callee, DW_AT_name);
  for_each_range(*callee,
                 [&](auto start, auto) { call.entry = call.entry.value_or(start - shift_); });
  if (call.entry || dwarf_hasattr(&*callee, DW_AT_inline) == 0) return call;
  // It is inlined elsewhere, and this entry is what its copies have in common.
  for (const auto& function : unit.functions.all()) {
    const auto common = reference_in(function.value, DW_AT_abstract_origin);
    if (!common || common->addr != callee->addr) continue;
    for_each_range(function.value,
                   [&](auto start, auto) { call.entry = call.entry.value_or(start - shift_); });
  }
  return call;
}

std::optional<DwarfIndex::Call> DwarfIndex::call_at(std::uint64_t address, const Around& around) {
  const Function function = function_at(address + shift_, around);
  if (!function.die) return std::nullopt;
  const Sites& sites = sites_in(*function.die);
  const auto site = sites.find(address + shift_);
  if (site == sites.end() || site->second.is_tail_call) return std::nullopt;
  return call_of(*function.unit, site->first, site->second.die);
}

std::vector<DwarfIndex::Call> DwarfIndex::tail_calls_in(const Around& around) {
  std::vector<Call> calls;
  const Function function = function_at(around.start + shift_, around);
  if (!function.die) return calls;
  for (const auto& [address, site] : sites_in(*function.die)) {
    if (site.is_tail_call) calls.push_back(call_of(*function.unit, address, site.die));
  }
  return calls;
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
    const auto type = reference_in(declared->second, DW_AT_type);
    if (!type || size_of(*type) == 0) return std::nullopt;
    return FoundVariable{declared->second, ""};
  };
  if (!has_names_) return std::nullopt;
  for (const std::uint64_t user : users) {
    if (variables_.contains(address + shift_)) break;
    function_at(user + shift_, {});
  }
  while (!known() && units_searched_ < units_.size() && time_searched_ < limit) {
    const auto start = std::chrono::steady_clock::now();
    index(units_[units_searched_++]);
    time_searched_ += std::chrono::steady_clock::now() - start;
  }
  return known();
}

}  // namespace mutrace
