#include "report/symbols/module_symbols.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <unordered_set>

#include "preload/common/settings/values.hpp"
#include "preload/common/ticks.hpp"
#include "report/base/glibc_files.hpp"
#include "report/symbols/calls.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {
namespace {

layout::FileVersion version_of(const Descriptor& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return {status.st_ino, status.st_size, nanoseconds_in(status.st_mtim)};
}

std::string hex_of(const std::vector<std::uint8_t>& bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

/// libdw's usual search ends by loading the debuginfod client, even with no server to ask, and that
/// takes longer than a small report. Distributions file their debug files by build id.
int find_packaged_debuginfo(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                            const char* file, const char* link, GElf_Word sum, char** found) {
  const bool is_of_dwz = link != nullptr && std::strchr(link, '/') != nullptr;
  const auto find = is_of_dwz ? dwfl_standard_find_debuginfo : dwfl_build_id_find_debuginfo;
  return find(module, data, name, base, file, link, sum, found);
}

bool is_runtime_of_system(std::string_view path) {
  const std::string_view name = file_name(path);
  return (path.starts_with("/lib") || path.starts_with("/usr/lib")) &&
         (is_file_of_glibc(name) || name.starts_with("libstdc++.so") ||
          name.starts_with("libgcc_s.so"));
}

}  // namespace

ModuleSymbols::ModuleSymbols(LoadedModule module, Descriptor file,
                             const std::string& debug_directories)
    : loaded_(std::move(module)),
      search_path_(":.debug:" + debug_directories + ":/usr/lib/debug"),
      search_path_pointer_(search_path_.data()) {
  const bool is_packaged = is_runtime_of_system(loaded_.path) && debug_directories.empty() &&
                           std::getenv("DEBUGINFOD_URLS") == nullptr;
  callbacks_.find_debuginfo = is_packaged ? find_packaged_debuginfo : dwfl_standard_find_debuginfo;
  callbacks_.section_address = dwfl_offline_section_address;
  callbacks_.debuginfo_path = &search_path_pointer_;

  if (!file) {
    problem_ = Module::Symbols::file_missing;
  } else if ((loaded_.build_id.empty() && version_of(file) != loaded_.file) ||
             !report(std::move(file), loaded_.path)) {
    problem_ = Module::Symbols::file_changed;
  }
  const std::string id = hex_of(loaded_.build_id);
  for (std::string_view rest = search_path_; problem_ && id.size() > 2 && !rest.empty();) {
    const std::string path = fmt::format("{}/.build-id/{}/{}.debug", take_until(rest, ':'),
                                         id.substr(0, 2), id.substr(2));
    if (report(open_regular_file(path), path)) problem_.reset();
  }
  if (problem_) return;
  image_ = ElfImage(dwfl_module_getelf(module_, &session_bias_));
  read_symbols();
}

bool ModuleSymbols::report(Descriptor file, const std::string& path) {
  if (!file) return false;
  modified_ns_ = version_of(file).modified_ns;
  session_.reset(dwfl_begin(&callbacks_));
  if (!session_) return false;
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), file.get(), 0, true);
  if (module_ == nullptr) return false;
  file.release();
  dwfl_report_end(session_.get(), nullptr, nullptr);
  return dwfl_module_getelf(module_, &session_bias_) != nullptr && has_loaded_build_id();
}

bool ModuleSymbols::has_loaded_build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr where = 0;
  const int length = std::max(dwfl_module_build_id(module_, &bytes, &where), 0);
  return loaded_.build_id.empty() || std::ranges::equal(loaded_.build_id, std::span(bytes, length));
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

std::string_view ModuleSymbols::callee_before(std::uint64_t return_address) {
  const auto read = [&](std::uint64_t address, auto bytes) { return image_.read(address, bytes); };
  const CallTarget target = call_before(return_address, read).value_or(CallTarget{});
  if (target.kind == CallTarget::Kind::slot) return image_.import_at(target.address);
  const Symbol* const symbol =
      target.kind == CallTarget::Kind::function ? symbol_at(target.address) : nullptr;
  return symbol != nullptr && symbol->start == target.address ? symbol->name : "";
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
  if (!std::exchange(dwarf_was_sought_, true) && !problem_ && !is_file_of_glibc(loaded_.path)) {
    Dwarf_Addr bias = 0;
    if (Dwarf* const debug_info = dwfl_module_getdwarf(module_, &bias)) {
      dwarf_.emplace(debug_info, session_bias_ - bias);
    }
  }
  return dwarf_ ? &*dwarf_ : nullptr;
}

Module ModuleSymbols::describe() const {
  const Module::Symbols found = dwarf_               ? Module::Symbols::lines
                                : has_local_symbols_ ? Module::Symbols::names
                                                     : Module::Symbols::none;
  return {loaded_.path, hex_of(loaded_.build_id), problem_.value_or(found)};
}

}  // namespace mutrace
