#pragma once

#include <gelf.h>

#include <memory>
#include <string_view>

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

}  // namespace mutrace
