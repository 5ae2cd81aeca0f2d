#pragma once

#include <gelf.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "report/base/descriptor.hpp"

namespace mutrace {

using ElfFile = std::unique_ptr<Elf, decltype(&elf_end)>;

/// Null if it cannot be read, which libelf's functions all take. It maps the file, and
/// needs the descriptor no longer.
inline ElfFile open_elf(const Descriptor& file) {
  elf_version(EV_CURRENT);
  ElfFile elf(file ? elf_begin(file.get(), ELF_C_READ_MMAP, nullptr) : nullptr, elf_end);
  elf_cntl(elf.get(), ELF_C_FDDONE);
  return elf;
}

/// Calls `visit(name, section, header)`.
void for_each_section(Elf* elf, const auto& visit) {
  std::size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* const name = elf_strptr(elf, names, header.sh_name);
    visit(std::string_view(name != nullptr ? name : ""), section, header);
  }
}

/// A module's file as the loader sees it. Addresses are the file's own.
class ElfImage {
 public:
  /// `elf` must outlive it, and may be null.
  explicit ElfImage(Elf* elf);

  bool read(std::uint64_t address, std::span<std::uint8_t> bytes) const;

  /// The symbol whose address the loader puts at `slot`, or nothing.
  std::string_view import_at(std::uint64_t slot);

  /// To the end of their segment, unless the program may write to that.
  [[nodiscard]] std::span<const std::byte> constants_from(std::uint64_t address) const;

  /// The address of `.eh_frame_hdr`, or zero.
  [[nodiscard]] std::uint64_t unwind_index() const { return unwind_index_; }
  [[nodiscard]] Elf* elf() const { return elf_; }

  /// Calls `visit(name, start, size)` for what the file's own tables define.
  void for_each_symbol(
      const std::function<void(std::string_view, std::uint64_t, std::uint64_t)>& visit) const;

  /// Of a program: whether it runs without the dynamic loader.
  [[nodiscard]] bool is_static() const { return !segments_.empty() && !has_interpreter_; }

  /// Of all that is loaded.
  [[nodiscard]] std::uint64_t start() const {
    return segments_.empty() ? 0 : segments_.front().p_vaddr - segments_.front().p_offset;
  }
  [[nodiscard]] std::uint64_t end() const {
    return segments_.empty() ? 0 : segments_.back().p_vaddr + segments_.back().p_memsz;
  }

 private:
  void read_imports();

  Elf* elf_;
  std::span<const char> file_;
  std::vector<GElf_Phdr> segments_;
  bool has_interpreter_ = false;
  std::uint64_t unwind_index_ = 0;
  std::optional<std::map<std::uint64_t, const char*>> imports_;
};

}  // namespace mutrace
