#include "report/symbols/module_symbols.hpp"

#include <elfutils/libdwelf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>
#include <unordered_set>

#include "report/base/glibc_files.hpp"
#include "report/symbols/calls.hpp"
#include "report/symbols/dies.hpp"
#include "report/symbols/elf_image.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {
namespace {

using Hindrance = Module::Hindrance;

/// The instances of a template have the same lines, so it matters little which is named.
std::string without_arguments(const std::string& function) {
  if (function.find('<') == std::string::npos) return function;
  std::string rest;
  int depth = 0;
  for (const char c : function) {
    depth += c == '<' || c == '(' ? 1 : 0;
    if (depth <= 0) rest += c;
    depth -= c == '>' || c == ')' ? 1 : 0;
  }
  rest.erase(std::min(rest.rfind(" const"), rest.size()));
  return rest.substr(rest.rfind(' ') + 1);
}

bool has_zstd_sections(Elf* elf) {
  constexpr GElf_Word kZstd = 2;
  bool found = false;
  for_each_section(elf, [&](std::string_view name, Elf_Scn* section, const GElf_Shdr& header) {
    GElf_Chdr packing;
    found |= name == ".debug_info" && (header.sh_flags & SHF_COMPRESSED) != 0 &&
             gelf_getchdr(section, &packing) != nullptr && packing.ch_type == kZstd;
  });
  return found;
}

/// The name and the build id of the file that dwz has moved what is common to.
std::pair<std::string, BuildId> dwz_link_in(Dwarf* dwarf) {
  const char* name = nullptr;
  const void* bytes = nullptr;
  const ssize_t length = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &bytes);
  const auto* const first = static_cast<const std::uint8_t*>(bytes);
  if (length <= 0) return {};
  return {name, BuildId(first, first + length)};
}

bool is_runtime_of_system(std::string_view path) {
  const std::string_view name = file_name(path);
  return (path.starts_with("/lib") || path.starts_with("/usr/lib")) &&
         (is_file_of_glibc(name) || name.starts_with("libstdc++.so") ||
          name.starts_with("libgcc_s.so"));
}

}  // namespace

ModuleSymbols::ModuleSymbols(LoadedModule module, Descriptor file, DebugFiles& debug_files)
    : loaded_(std::move(module)),
      debug_files_(debug_files),
      search_path_(debug_files.search_path()),
      search_path_pointer_(search_path_.data()) {
  callbacks_.find_debuginfo = find_debug_file;
  callbacks_.section_address = dwfl_offline_section_address;
  callbacks_.debuginfo_path = &search_path_pointer_;

  const bool is_copy = file && is_copy_from_memory(file);
  if (!report(std::move(file), loaded_.path)) {
    const std::string path = debug_files.find(loaded_.build_id);
    if (!report(open_regular_file(path), path) &&
        !report(DebugFiles::fetch(loaded_.build_id), loaded_.path)) {
      const Descriptor there = open_regular_file(loaded_.path);
      problem_ = there && version_of(there) != loaded_.file ? Module::Symbols::file_changed
                                                            : Module::Symbols::file_missing;
      return;
    }
  }
  image_ = ElfImage(dwfl_module_getelf(module_, &session_bias_));
  read_symbols();
  if (is_copy && !has_local_symbols_) hindrance_ = {Hindrance::Kind::file_gone, loaded_.path};
}

bool ModuleSymbols::report(Descriptor file, const std::string& path) {
  if (!file || (!loaded_.build_id.empty() && build_id_of(file) != loaded_.build_id)) return false;
  modified_ns_ = version_of(file).modified_ns;
  session_.reset(dwfl_begin(&callbacks_));
  if (!session_) return false;
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), file.get(), 0, true);
  if (module_ == nullptr) return false;
  file.release();
  dwfl_report_end(session_.get(), nullptr, nullptr);
  void** self = nullptr;
  dwfl_module_info(module_, &self, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *self = this;
  return dwfl_module_getelf(module_, &session_bias_) != nullptr;
}

/// libdw asks for the module's debug file, and once it has the DWARF, for the file that dwz made.
int ModuleSymbols::find_debug_file(Dwfl_Module* module, void** self, const char* name,
                                   Dwarf_Addr base, const char* file, const char* link,
                                   GElf_Word sum, char** found) {
  ModuleSymbols& symbols = *static_cast<ModuleSymbols*>(*self);
  Dwarf_Addr bias = UINT64_MAX;
  dwfl_module_info(module, nullptr, nullptr, nullptr, &bias, nullptr, nullptr, nullptr);
  const bool is_of_dwz = bias != UINT64_MAX;
  const std::string path =
      symbols.debug_files_.find(is_of_dwz ? dwz_link_in(dwfl_module_getdwarf(module, &bias)).second
                                          : symbols.loaded_.build_id);
  if (Descriptor own = open_regular_file(path)) {
    *found = strdup(path.c_str());
    return own.release();
  }
  // With neither to check it by, libdwfl would take any file of a likely name.
  if (!is_of_dwz && symbols.loaded_.build_id.empty() && link == nullptr) return -1;
  // The usual search ends by loading the debuginfod client, even with no server to ask, and that
  // takes longer than a small report. Distributions file their debug files by build id.
  if (!is_of_dwz && is_runtime_of_system(symbols.loaded_.path) &&
      !symbols.debug_files_.has_users_directories() && std::getenv("DEBUGINFOD_URLS") == nullptr)
    return -1;
  return dwfl_standard_find_debuginfo(module, self, name, base, file, link, sum, found);
}

/// libdwfl searches its table from end to end for each address, so we keep a sorted one.
void ModuleSymbols::read_symbols() {
  const int count = dwfl_module_getsymtab(module_);
  for (int i = 0; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    GElf_Word section = 0;
    const char* const name =
        dwfl_module_getsym_info(module_, i, &symbol, &address, &section, nullptr, nullptr);
    if (name == nullptr || *name == '\0' || section == SHN_UNDEF || symbol.st_size == 0) continue;
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT) continue;
    const bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
    has_local_symbols_ = has_local_symbols_ || is_local;
    // Of several names for one thing, the public one.
    const int preference = (is_local ? 0 : 2) + (*name == '_' ? 0 : 1);
    symbols_.push_back({address - session_bias_, symbol.st_size, name, preference});
  }
  std::ranges::sort(symbols_, {}, [](const Symbol& symbol) {
    return std::tuple(symbol.start, symbol.size, symbol.preference);
  });
}

const ModuleSymbols::Symbol* ModuleSymbols::symbol_at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (after == symbols_.begin()) return nullptr;
  const Symbol& symbol = *std::prev(after);
  return address - symbol.start < symbol.size ? &symbol : nullptr;
}

const ModuleSymbols::Symbol* ModuleSymbols::symbol_named(std::string_view name) {
  if (by_name_.empty()) {
    for (const Symbol& symbol : symbols_) {
      const auto [known, is_new] = by_name_.try_emplace(symbol.name, &symbol);
      if (known->second != nullptr && known->second->start != symbol.start) known->second = nullptr;
    }
  }
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

const std::vector<std::string>& ModuleSymbols::folded_into(const Symbol& function) {
  const auto [known, is_new] = folded_.try_emplace(function.start);
  std::vector<std::string>& names = known->second;
  if (!is_new) return names;
  const std::string first = demangle(function.name);
  const std::string essence = without_arguments(first);
  bool is_folded = false;
  for (const Symbol& other :
       std::span(std::ranges::lower_bound(symbols_, function.start, {}, &Symbol::start),
                 std::ranges::upper_bound(symbols_, function.start, {}, &Symbol::start))) {
    if (other.size != function.size) continue;
    const std::string& name = names.emplace_back(demangle(other.name));
    // C libraries are full of aliases, such as `free` and `__libc_free`.
    const bool may_be_alias =
        name == other.name || first == function.name || std::strchr(other.name, '@') != nullptr;
    is_folded |= !may_be_alias ? without_arguments(name) != essence
                               : name.find(first) == std::string::npos &&
                                     first.find(name) == std::string::npos && dwarf() != nullptr &&
                                     dwarf()->covers(function.start);
  }
  const std::set<std::string> distinct(names.begin(), names.end());
  names.assign(distinct.begin(), is_folded ? distinct.end() : distinct.begin());
  return names;
}

DwarfIndex::Around ModuleSymbols::around(std::uint64_t address, const std::string& called) {
  const Symbol* const symbol = symbol_at(address);
  if (symbol == nullptr) {
    const std::optional<UnwindTables::Function> function = tables_.function_at(address);
    return {"", function ? function->start : address};
  }
  const std::vector<std::string>& names = folded_into(*symbol);
  if (names.empty()) return {demangle(symbol->name), symbol->start};
  const auto meant = std::ranges::find_if(
      names, [&](const std::string& name) { return is_same_function(name, called); });
  return {meant != names.end() ? *meant : "", symbol->start, true};
}

CallTarget ModuleSymbols::target_before(std::uint64_t return_address) const {
  const auto read = [&](std::uint64_t address, auto bytes) { return image_.read(address, bytes); };
  return call_before(return_address, read).value_or(CallTarget{});
}

const ModuleSymbols::Symbol* ModuleSymbols::function_called_before(
    std::uint64_t return_address) const {
  const CallTarget target = target_before(return_address);
  const Symbol* const symbol =
      target.kind == CallTarget::Kind::function ? symbol_at(target.address) : nullptr;
  return symbol != nullptr && symbol->start == target.address ? symbol : nullptr;
}

std::string_view ModuleSymbols::callee_before(std::uint64_t return_address) {
  if (const Symbol* const symbol = function_called_before(return_address)) return symbol->name;
  const CallTarget target = target_before(return_address);
  return target.kind == CallTarget::Kind::slot ? image_.import_at(target.address) : "";
}

bool ModuleSymbols::is_of_static_libc(const Symbol& function) const {
  if (!loaded_.is_program || !image_.is_static()) return false;
  const std::string_view name = function.name;
  // Names that begin so are reserved, and C++ and Rust take two such beginnings for the program's.
  if (name.starts_with('_')) return !name.starts_with("_Z") && !name.starts_with("_R");
  constexpr std::string_view kOthers =
      "start_thread clone3 do_futex_wait new_do_write sysmalloc systrim arena_get2 tcache_init "
      "malloc_consolidate unlink_chunk buffered_vfprintf futex_wait execute_native_thread_routine";
  static constexpr std::initializer_list<const char*> kExports{
#include "libc_exports.inc"
  };
  static const std::unordered_set<std::string_view> exports(kExports.begin(), kExports.end());
  // Its exported names are weak or global there too.
  return position_in(kOthers, name.substr(0, name.find('.'))) ||
         (function.preference >= 2 && exports.contains(name));
}

/// Reading glibc's takes longer than all the rest of a small report, for frames that no user can
/// change. Its symbol table names them well enough.
DwarfIndex* ModuleSymbols::dwarf() {
  if (std::exchange(dwarf_was_sought_, true) || problem_ || is_file_of_glibc(loaded_.path))
    return dwarf_ ? &*dwarf_ : nullptr;
  Dwarf_Addr bias = 0;
  Dwarf* const debug_info = dwfl_module_getdwarf(module_, &bias);
  if (debug_info == nullptr || has_zstd_sections(dwarf_getelf(debug_info))) {
    note_unreadable_dwarf();
    return nullptr;
  }
  // As a last resort libdw takes any file of the right name.
  const auto [common, id] = dwz_link_in(debug_info);
  const bool has_names = id.empty() || build_id_of(dwarf_getelf(dwarf_getalt(debug_info))) == id;
  if (!has_names) hindrance_ = {Hindrance::Kind::dwz_missing, common};
  return &dwarf_.emplace(debug_info, session_bias_ - bias, has_names);
}

void ModuleSymbols::note_unreadable_dwarf() {
  const char* separate = nullptr;
  dwfl_module_info(module_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &separate);
  Dwarf_Addr bias = 0;
  if (separate != nullptr && has_zstd_sections(open_elf(open_regular_file(separate)).get())) {
    hindrance_ = {Hindrance::Kind::zstd_unreadable, separate};
  } else if (has_zstd_sections(dwfl_module_getelf(module_, &bias))) {
    hindrance_ = {
        Hindrance::Kind::zstd_unreadable,
        dwfl_module_info(module_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr)};
  }
}

Module ModuleSymbols::describe() const {
  const Module::Symbols found = dwarf_               ? Module::Symbols::lines
                                : has_local_symbols_ ? Module::Symbols::names
                                                     : Module::Symbols::none;
  Module module{loaded_.path, hex_of(loaded_.build_id), problem_.value_or(found),
                loaded_.is_program, hindrance_};
  for_each_section(image_.elf(),
                   [&](std::string_view name, auto* /*section*/, const auto& /*header*/) {
                     module.is_go = module.is_go || name == ".go.buildinfo";
                   });
  if (!dwarf_ || dwarf_->missing_dwo().empty()) return module;
  const std::string package = loaded_.path + ".dwp";
  module.hindrance = access(package.c_str(), F_OK) == 0
                         ? Hindrance{Hindrance::Kind::dwp_unreadable, package}
                         : Hindrance{Hindrance::Kind::dwo_missing, dwarf_->missing_dwo()};
  return module;
}

}  // namespace mutrace
