#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/model/loaded_module.hpp"
#include "report/model/profile.hpp"
#include "report/symbols/debug_files.hpp"
#include "report/symbols/dwarf_index.hpp"
#include "report/symbols/unwinder.hpp"

namespace mutrace {

/// One module's file, debug file and symbol table. Addresses are the file's own.
class ModuleSymbols {
 public:
  struct Symbol {
    std::uint64_t start;
    std::uint64_t size;
    /// Mangled. Owned by libdw.
    const char* name;
    int preference;
  };

  /// Without `file`, a debug file with the right build id will do.
  ModuleSymbols(LoadedModule module, Descriptor file, DebugFiles& debug_files);
  ModuleSymbols(const ModuleSymbols&) = delete;
  ModuleSymbols& operator=(const ModuleSymbols&) = delete;

  [[nodiscard]] const LoadedModule& loaded() const { return loaded_; }
  [[nodiscard]] std::uint64_t offset_of(layout::Frame frame) const {
    return frame.address() - loaded_.bias;
  }

  /// Only a symbol that covers the address: the nearest before it would be a wrong name.
  [[nodiscard]] const Symbol* symbol_at(std::uint64_t address) const;

  /// Null unless it is the only one of that mangled name.
  const Symbol* symbol_named(std::string_view name);

  /// The demangled names of the functions that the linker has folded into this one. Empty if it is
  /// only one function, under however many names.
  const std::vector<std::string>& folded_into(const Symbol& function);

  /// The function around an address. If it is folded, `called` says which is meant, if anything
  /// does.
  DwarfIndex::Around around(std::uint64_t address, const std::string& called = "");

  [[nodiscard]] ElfImage& image() { return image_; }
  [[nodiscard]] const UnwindTables& unwind_tables() const { return tables_; }

  /// The mangled name of what the call that ends at `return_address` calls, if the code says.
  std::string_view callee_before(std::uint64_t return_address);
  /// Null unless that is one of this module, and is called directly.
  [[nodiscard]] const Symbol* function_called_before(std::uint64_t return_address) const;

  /// A guess from the name, for a function without lines.
  [[nodiscard]] bool is_of_static_libc(const Symbol& function) const;

  /// Null if there is none. The first call may be slow.
  DwarfIndex* dwarf();

  [[nodiscard]] Module describe() const;
  [[nodiscard]] std::int64_t modified_ns() const { return modified_ns_; }

 private:
  [[nodiscard]] CallTarget target_before(std::uint64_t return_address) const;
  bool report(Descriptor file, const std::string& path);
  static int find_debug_file(Dwfl_Module* module, void** self, const char* name, Dwarf_Addr base,
                             const char* file, const char* link, GElf_Word sum, char** found);
  void note_unreadable_dwarf();
  void read_symbols();

  LoadedModule loaded_;
  DebugFiles& debug_files_;
  std::string search_path_;
  char* search_path_pointer_;
  Dwfl_Callbacks callbacks_{};
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  std::uint64_t session_bias_ = 0;
  std::int64_t modified_ns_ = 0;
  std::optional<Module::Symbols> problem_;
  std::optional<Module::Hindrance> hindrance_;
  std::vector<Symbol> symbols_;
  std::unordered_map<std::string_view, const Symbol*> by_name_;
  std::unordered_map<std::uint64_t, std::vector<std::string>> folded_;
  bool has_local_symbols_ = false;
  bool dwarf_was_sought_ = false;
  std::optional<DwarfIndex> dwarf_;
  ElfImage image_{nullptr};
  UnwindTables tables_{image_};
};

}  // namespace mutrace
