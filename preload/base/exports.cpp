#include "preload/base/exports.hpp"

#include <cstring>

namespace mutrace {

Exports::Exports(const link_map& library) : bias_(library.l_addr) {
  for (const ElfW(Dyn)* entry = library.l_ld; entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    // The loader may or may not have added the bias.
    const ElfW(Addr) value = entry->d_un.d_ptr;
    const ElfW(Addr) at = value < bias_ ? value + bias_ : value;
    if (entry->d_tag == DT_GNU_HASH) gnu_table_ = reinterpret_cast<const std::uint32_t*>(at);
    if (entry->d_tag == DT_HASH) old_table_ = reinterpret_cast<const std::uint32_t*>(at);
    if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<const ElfW(Sym)*>(at);
    if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(at);
    if (entry->d_tag == DT_VERSYM) versions_ = reinterpret_cast<const ElfW(Versym)*>(at);
    if (entry->d_tag == DT_SONAME) soname_ = value;
  }
}

void* Exports::find(const char* name) const {
  const std::uint32_t index = gnu_table_ != nullptr   ? search_gnu_table(name)
                              : old_table_ != nullptr ? search_old_table(name)
                                                      : 0;
  if (index == 0) return nullptr;
  void* const address = reinterpret_cast<void*>(bias_ + symbols_[index].st_value);
  // The argument of such a chooser is the processor's optional features.
  return ELF64_ST_TYPE(symbols_[index].st_info) == STT_GNU_IFUNC
             ? reinterpret_cast<void* (*)(std::uint64_t)>(address)(0)
             : address;
}

bool Exports::defines(std::uint32_t index, const char* name) const {
  constexpr ElfW(Versym) kOldVersion = 0x8000;
  return symbols_[index].st_shndx != SHN_UNDEF &&
         (versions_ == nullptr || (versions_[index] & kOldVersion) == 0) &&
         std::strcmp(names_ + symbols_[index].st_name, name) == 0;
}

std::uint32_t Exports::search_gnu_table(const char* name) const {
  const std::uint32_t bucket_count = gnu_table_[0];
  if (bucket_count == 0) return 0;
  std::uint32_t code = 5381;
  for (const char* c = name; *c != '\0'; ++c) code = code * 33 + static_cast<unsigned char>(*c);
  const std::uint32_t* const buckets = gnu_table_ + 4 + gnu_table_[2] * (sizeof(ElfW(Addr)) / 4);
  const std::uint32_t* const chains = buckets + bucket_count - gnu_table_[1];
  std::uint32_t i = buckets[code % bucket_count];
  while (i != 0 && !((chains[i] ^ code) <= 1 && defines(i, name)))
    i = (chains[i] & 1) != 0 ? 0 : i + 1;
  return i;
}

std::uint32_t Exports::search_old_table(const char* name) const {
  const std::uint32_t bucket_count = old_table_[0];
  if (bucket_count == 0) return 0;
  std::uint32_t code = 0;
  for (const char* c = name; *c != '\0'; ++c) {
    code = code * 16 + static_cast<unsigned char>(*c);
    code = (code ^ (code >> 24 & 0xf0)) & 0x0fff'ffff;
  }
  std::uint32_t i = old_table_[2 + code % bucket_count];
  while (i != 0 && !defines(i, name)) i = old_table_[2 + bucket_count + i];
  return i;
}

}  // namespace mutrace
