#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "report/model/loaded_module.hpp"
#include "report/probes/pace.hpp"
#include "report/symbols/calls.hpp"
#include "report/symbols/elf_image.hpp"
#include "report/symbols/module_files.hpp"
#include "report/symbols/unwinder.hpp"

namespace mutrace {

/// Another process's memory, and the modules in it.
class AddressSpace {
 public:
  struct Module {
    /// It reads no symbols and no debug file, so it is quick.
    explicit Module(const Descriptor& file);

    ElfFile elf;
    ElfImage image{elf.get()};
    UnwindTables tables{image};
    LoadedModule loaded;
    std::uint32_t number = 0;
    bool is_glibc = false;
    bool is_loader = false;
    bool is_recorder = false;
    /// A program with its C library inside.
    bool is_static = false;
    /// By return address, as the file has it.
    std::unordered_map<std::uint64_t, std::optional<CallTarget>> calls;
    /// Likewise, how far above the stack pointer the frame pointer was found there, and how often
    /// in a row.
    std::unordered_map<std::uint64_t, std::pair<std::uint64_t, int>> frame_sizes;
    std::unordered_map<std::uint64_t, std::optional<UnwindTables::Function>> functions;
    /// The jumps out of each function, by its start.
    std::unordered_map<std::uint64_t, std::vector<CallTarget>> exits;
  };

  /// The files that it opens go to `files`, for whoever names the frames.
  AddressSpace(Kernel& kernel, ModuleFiles& files) : kernel_(kernel), kept_files_(files) {}

  bool read(std::uint64_t address, std::span<std::byte> bytes) {
    return kernel_.read_memory(address, bytes);
  }

  template <typename T>
  std::optional<T> read(std::uint64_t address) {
    T value;
    return read(address, std::as_writable_bytes(std::span(&value, 1))) ? std::optional(value)
                                                                       : std::nullopt;
  }

  /// For an address that is surely code, so that not to know it means that the map is out of date.
  Module* module_of_code(std::uint64_t address);
  /// For any word.
  Module* module_at(std::uint64_t address);
  [[nodiscard]] bool is_code(std::uint64_t address) const;

  /// Empty unless `address` follows a call. A slot is read, so that the target is a function.
  std::optional<CallTarget> call_before(std::uint64_t address);
  std::optional<UnwindTables::Function> function_at(std::uint64_t address);

  /// Whether a call can end up in the function that starts at `target`, by as many tail calls. It
  /// `may` if it goes through a pointer.
  enum class Leads { no, may, yes };
  Leads leads_to(CallTarget call, std::uint64_t target, int jumps = 2);

  Unwinder& unwinder() { return unwinder_; }

 private:
  struct Mapping {
    std::string path;
    std::uint64_t inode = 0;
    /// Of its first range.
    std::uint64_t end = 0;
    std::unique_ptr<Module> module;
    bool was_opened = false;
    Kernel::Instant checked;
  };

  CallTarget in_process(CallTarget call, const Module& module);
  const std::vector<CallTarget>& exits_of(std::uint64_t start, Module& module);
  void unload(Mapping& mapping);
  void read_map();
  std::unique_ptr<Module> open_module(std::uint64_t base, const Mapping& mapping);
  std::unique_ptr<Module> reload(std::uint64_t base);
  bool is_loaded_at(std::uint64_t base, const Module& module);

  Kernel& kernel_;
  ModuleFiles& kept_files_;
  /// See living_thread_of().
  pid_t thread_ = 0;
  /// By the address of their first byte. What has been handed out stays until we end.
  std::map<std::uint64_t, Mapping> files_;
  /// Another file may lie in a gap between a file's segments. These are the places where a file
  /// goes on after that, each with its first byte's address.
  std::map<std::uint64_t, std::uint64_t> sequels_;
  std::vector<std::unique_ptr<Module>> unloaded_;
  /// Each executable range's start, by its end.
  std::map<std::uint64_t, std::uint64_t> code_;
  Chore map_reading_;
  Unwinder unwinder_;
  std::uint32_t opened_ = 0;
};

}  // namespace mutrace
