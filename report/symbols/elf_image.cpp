#include "report/symbols/elf_image.hpp"

#include <algorithm>
#include <cstring>

namespace mutrace {

ElfImage::ElfImage(Elf* elf) : elf_(elf) {
  std::size_t size = 0;
  std::size_t count = 0;
  const char* const bytes = elf_rawfile(elf, &size);
  if (bytes == nullptr || elf_getphdrnum(elf, &count) != 0) return;
  file_ = {bytes, size};
  // A debug file has the headers of its module, and none of the code.
  for_each_section(elf, [&](std::string_view name, Elf_Scn*, const GElf_Shdr& header) {
    if (name == ".text" && header.sh_type == SHT_NOBITS) size = 0;
  });
  GElf_Phdr segment;
  for (std::size_t i = 0; i < count && gelf_getphdr(elf, static_cast<int>(i), &segment) != nullptr;
       ++i) {
    if (segment.p_type == PT_GNU_EH_FRAME) unwind_index_ = segment.p_vaddr;
    if (segment.p_type == PT_INTERP) has_interpreter_ = true;
    if (segment.p_type != PT_LOAD) continue;
    segment.p_filesz = std::min(segment.p_filesz, size - std::min(size, segment.p_offset));
    segments_.push_back(segment);
  }
}

bool ElfImage::read(std::uint64_t address, std::span<std::uint8_t> bytes) const {
  const auto segment = std::ranges::find_if(segments_, [&](const GElf_Phdr& each) {
    const std::uint64_t offset = address - each.p_vaddr;
    return offset < each.p_filesz && bytes.size() <= each.p_filesz - offset;
  });
  if (segment == segments_.end()) return false;
  std::memcpy(bytes.data(), &file_[segment->p_offset + address - segment->p_vaddr], bytes.size());
  return true;
}

std::span<const std::byte> ElfImage::constants_from(std::uint64_t address) const {
  for (const GElf_Phdr& segment : segments_) {
    const std::uint64_t offset = address - segment.p_vaddr;
    if (offset < segment.p_filesz && (segment.p_flags & PF_W) == 0)
      return std::as_bytes(file_.subspan(segment.p_offset, segment.p_filesz).subspan(offset));
  }
  return {};
}

void ElfImage::read_imports() {
  auto& imports = imports_.emplace();
  for_each_section(elf_, [&](std::string_view, Elf_Scn* section, GElf_Shdr header) {
    if (header.sh_type != SHT_RELA || (header.sh_flags & SHF_ALLOC) == 0) return;
    Elf_Scn* const table = elf_getscn(elf_, header.sh_link);
    if (gelf_getshdr(table, &header) == nullptr) return;
    Elf_Data* const relocations = elf_getdata(section, nullptr);
    Elf_Data* const symbols = elf_getdata(table, nullptr);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      const auto number = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (GElf_Sym symbol; number != 0 && gelf_getsym(symbols, number, &symbol) != nullptr)
        imports[relocation.r_offset] = elf_strptr(elf_, header.sh_link, symbol.st_name);
    }
  });
}

std::string_view ElfImage::import_at(std::uint64_t slot) {
  if (!imports_) read_imports();
  const auto found = imports_->find(slot);
  return found != imports_->end() && found->second != nullptr ? found->second : "";
}

void ElfImage::for_each_symbol(
    const std::function<void(std::string_view, std::uint64_t, std::uint64_t)>& visit) const {
  for_each_section(elf_, [&](std::string_view, Elf_Scn* section, const GElf_Shdr& header) {
    if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) return;
    Elf_Data* const symbols = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      const char* const name = elf_strptr(elf_, header.sh_link, symbol.st_name);
      if (name != nullptr && symbol.st_shndx != SHN_UNDEF && symbol.st_size != 0)
        visit(name, symbol.st_value, symbol.st_size);
    }
  });
}

}  // namespace mutrace
