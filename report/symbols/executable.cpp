#include "report/symbols/executable.hpp"

#include <gelf.h>

#include <array>
#include <climits>

#include "report/symbols/debug_files.hpp"
#include "report/symbols/elf_image.hpp"

namespace mutrace {

std::optional<Executable> read_executable(const std::string& path) {
  const Descriptor file = open_regular_file(path);
  const ElfFile elf = open_elf(file);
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
  for_each_section(elf.get(), [&](std::string_view, Elf_Scn* section, const GElf_Shdr& own) {
    GElf_Dyn entry;
    for (int i = 0; own.sh_type == SHT_DYNAMIC &&
                    gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr;
         ++i) {
      executable.has_soname |= entry.d_tag == DT_SONAME;
      const char* const name = elf_strptr(elf.get(), own.sh_link, entry.d_un.d_val);
      if (entry.d_tag == DT_NEEDED && name != nullptr) executable.needed.emplace_back(name);
    }
  });
  return executable;
}

}  // namespace mutrace
