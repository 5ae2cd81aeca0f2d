#include "report/symbols/executable.hpp"

#include <gelf.h>

#include <array>
#include <climits>
#include <memory>

#include "report/symbols/module_files.hpp"

namespace mutrace {
namespace {

void read_dynamic_section(Elf* elf, Executable& executable) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
      executable.has_soname = executable.has_soname || entry.d_tag == DT_SONAME;
      if (entry.d_tag != DT_NEEDED) continue;
      if (const char* const name = elf_strptr(elf, header.sh_link, entry.d_un.d_val)) {
        executable.needed.emplace_back(name);
      }
    }
  }
}

}  // namespace

std::optional<Executable> read_executable(const std::string& path) {
  elf_version(EV_CURRENT);
  const Descriptor file = open_regular_file(path);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  GElf_Ehdr header;
  if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) return std::nullopt;
  Executable executable{.word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32,
                        .machine = header.e_machine};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_INTERP) continue;
    std::array<char, PATH_MAX> name{};
    const bool is_read =
        pread(file.get(), name.data(), name.size() - 1, static_cast<off_t>(segment.p_offset)) > 0;
    executable.interpreter = is_read && name[0] != '\0' ? name.data() : "?";
  }
  read_dynamic_section(elf.get(), executable);
  return executable;
}

}  // namespace mutrace
