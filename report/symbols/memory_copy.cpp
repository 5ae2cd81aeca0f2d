#include "report/symbols/module_files.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

namespace mutrace {
namespace {

template <typename T>
std::span<std::uint8_t> bytes_of(std::span<T> items) {
  return {reinterpret_cast<std::uint8_t*>(items.data()), items.size_bytes()};
}

constexpr Elf64_Word kNames = 1;

/// Section headers are not loaded, and libdw finds notes and symbols by them.
class Sections {
 public:
  Sections(const std::vector<Elf64_Phdr>& segments, std::uint64_t bias, const ReadBytes& read)
      : segments_(segments), bias_(bias) {
    for (const Elf64_Phdr& segment : segments) {
      Elf64_Dyn entry{};
      for (std::uint64_t at = 0;
           segment.p_type == PT_DYNAMIC && at < segment.p_filesz &&
           read(bias + segment.p_vaddr + at, bytes_of(std::span(&entry, 1))) &&
           entry.d_tag != DT_NULL;
           at += sizeof entry)
        dynamic_[entry.d_tag] = entry.d_un.d_val;
    }
  }

  std::vector<Elf64_Shdr> list() && {
    constexpr Elf64_Word kSymbols = 2;
    add(SHT_STRTAB, address_of(DT_STRTAB), dynamic_[DT_STRSZ], 0, 0);
    add(SHT_DYNSYM, address_of(DT_SYMTAB), size_of_symbols(), kNames, sizeof(Elf64_Sym));
    add(SHT_RELA, address_of(DT_RELA), dynamic_[DT_RELASZ], kSymbols, sizeof(Elf64_Rela));
    add(SHT_RELA, address_of(DT_JMPREL), dynamic_[DT_PLTRELSZ], kSymbols, sizeof(Elf64_Rela));
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type != PT_NOTE) continue;
      add(SHT_NOTE, segment.p_vaddr, segment.p_filesz, 0, 0);
      list_.back().sh_addralign = segment.p_align;
    }
    return std::move(list_);
  }

 private:
  /// The loader adds the bias to some of these, and leaves others.
  std::uint64_t address_of(Elf64_Sxword tag) {
    return dynamic_[tag] - (dynamic_[tag] >= bias_ ? bias_ : 0);
  }

  /// Nothing gives it, but another table follows.
  std::uint64_t size_of_symbols() {
    const std::uint64_t start = address_of(DT_SYMTAB);
    std::uint64_t size = 0;
    for (const Elf64_Sxword tag :
         {DT_STRTAB, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_HASH, DT_GNU_HASH, DT_RELA}) {
      if (const std::uint64_t next = address_of(tag);
          next > start && (size == 0 || next - start < size))
        size = next - start;
    }
    return size - size % sizeof(Elf64_Sym);
  }

  void add(Elf64_Word type, std::uint64_t address, std::uint64_t size, Elf64_Word link,
           std::uint64_t entry_size) {
    const auto segment = std::ranges::find_if(segments_, [&](const Elf64_Phdr& each) {
      return each.p_type == PT_LOAD && address - each.p_vaddr < each.p_filesz;
    });
    const bool is_loaded = segment != segments_.end();
    list_.push_back({0, type, SHF_ALLOC, address,
                     is_loaded ? segment->p_offset + address - segment->p_vaddr : 0,
                     is_loaded ? size : 0, link, 0, 1, entry_size});
  }

  const std::vector<Elf64_Phdr>& segments_;
  std::uint64_t bias_;
  std::map<Elf64_Sxword, std::uint64_t> dynamic_;
  std::vector<Elf64_Shdr> list_{1};
};

}  // namespace

Descriptor copy_from_memory(std::uint64_t base, const ReadBytes& read) {
  constexpr std::uint64_t kLargest = 512 << 20;
  Elf64_Ehdr header{};
  if (!read(base, bytes_of(std::span(&header, 1))) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
    return {};
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  if (!read(base + header.e_phoff, bytes_of(std::span(segments)))) return {};
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  if (first == segments.end()) return {};
  const std::uint64_t bias = base - (first->p_vaddr - first->p_offset);

  Descriptor file(memfd_create("module", MFD_CLOEXEC));
  const auto write_at = [&](std::uint64_t offset, std::span<const std::uint8_t> bytes) {
    return pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
           std::ssize(bytes);
  };
  std::uint64_t end = 0;
  std::vector<std::uint8_t> buffer(1 << 20);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_offset > kLargest || segment.p_filesz > kLargest - segment.p_offset) return {};
    end = std::max(end, segment.p_offset + segment.p_filesz);
    for (std::uint64_t at = 0; at < segment.p_filesz; at += buffer.size()) {
      const std::span part(buffer.data(),
                           std::min<std::size_t>(buffer.size(), segment.p_filesz - at));
      if (!read(bias + segment.p_vaddr + at, part) || !write_at(segment.p_offset + at, part))
        return {};
    }
  }
  std::vector<Elf64_Shdr> sections = Sections(segments, bias, read).list();
  header.e_shoff = (end + alignof(Elf64_Shdr) - 1) / alignof(Elf64_Shdr) * alignof(Elf64_Shdr);
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = sections.size();
  // libdwfl takes no symbols from a section without a name, but an empty one will do.
  header.e_shstrndx = kNames;
  if (!write_at(header.e_shoff, bytes_of(std::span(sections))) ||
      !write_at(0, bytes_of(std::span(&header, 1))))
    return {};
  // No source file is taken to be as old as the code.
  const std::array<timespec, 2> long_ago{};
  futimens(file.get(), long_ago.data());
  return file;
}

bool is_copy_from_memory(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0 && status.st_mtime == 0;
}

}  // namespace mutrace
