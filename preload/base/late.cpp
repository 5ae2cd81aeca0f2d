#include "preload/base/late.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "preload/base/real.hpp"

namespace mutrace {
namespace {

/// A library's table of exports. The loader may or may not have added the bias to the addresses.
struct Exports {
  const std::uint32_t* hash = nullptr;
  const ElfW(Sym) * symbols = nullptr;
  const char* names = nullptr;
  const ElfW(Versym) * versions = nullptr;

  explicit Exports(const link_map& library) {
    for (const ElfW(Dyn)* entry = library.l_ld; entry != nullptr && entry->d_tag != DT_NULL;
         ++entry) {
      const ElfW(Addr) value = entry->d_un.d_ptr;
      const ElfW(Addr) at = value < library.l_addr ? value + library.l_addr : value;
      if (entry->d_tag == DT_GNU_HASH) hash = reinterpret_cast<const std::uint32_t*>(at);
      if (entry->d_tag == DT_SYMTAB) symbols = reinterpret_cast<const ElfW(Sym)*>(at);
      if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(at);
      if (entry->d_tag == DT_VERSYM) versions = reinterpret_cast<const ElfW(Versym)*>(at);
    }
  }

  /// The default version of a function, or null.
  [[nodiscard]] const ElfW(Sym) * find(const char* name) const {
    constexpr ElfW(Versym) kOldVersion = 0x8000;
    if (hash == nullptr || hash[0] == 0) return nullptr;
    std::uint32_t code = 5381;
    for (const char* c = name; *c != '\0'; ++c) code = code * 33 + static_cast<unsigned char>(*c);
    const std::uint32_t* const buckets = hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / 4);
    const std::uint32_t* const chains = buckets + hash[0] - hash[1];
    for (std::uint32_t i = buckets[code % hash[0]]; i != 0; i = (chains[i] & 1) != 0 ? 0 : i + 1) {
      if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
          (versions == nullptr || (versions[i] & kOldVersion) == 0) &&
          std::strcmp(names + symbols[i].st_name, name) == 0) {
        return &symbols[i];
      }
    }
    return nullptr;
  }
};

struct Search {
  const char* name;
  void* first = nullptr;
  int count = 0;
};

int search_library(dl_phdr_info* info, std::size_t /*size*/, void* argument) {
  auto& search = *static_cast<Search*>(argument);
  const link_map* const library = library_at(info->dlpi_phdr);
  if (library == nullptr || library->l_ld == _DYNAMIC) return 0;
  if (const ElfW(Sym)* const symbol = Exports(*library).find(search.name)) {
    if (search.count++ == 0)
      search.first = reinterpret_cast<void*>(library->l_addr + symbol->st_value);
  }
  return 0;
}

void* look_up(const char* name, const link_map* caller) {
  // dlsym would deadlock against a library's constructor that waits for this thread. So it is asked
  // only if there is a choice to make.
  Search search{name};
  dl_iterate_phdr(search_library, &search);
  if (search.count == 1) return search.first;
  void* found = dlsym(RTLD_NEXT, name);
  if (found == nullptr && caller != nullptr && caller->l_name[0] != '\0') {
    if (void* const library = dlopen(caller->l_name, RTLD_LAZY | RTLD_NOLOAD)) {
      found = dlsym(library, name);
      dlclose(library);
    }
  }
  if (found == nullptr) dlerror();
  return found != nullptr ? found : search.first;
}

}  // namespace

void* glibcs_own(const char* name) {
  const link_map* const libc = library_at(gnu_get_libc_version());
  const ElfW(Sym)* const symbol = libc != nullptr ? Exports(*libc).find(name) : nullptr;
  return symbol != nullptr ? reinterpret_cast<void*>(libc->l_addr + symbol->st_value) : nullptr;
}

void* LateSymbol::address_for(const void* caller) {
  const link_map* const library = library_at(caller);
  for (const Binding& binding : bindings_) {
    void* const address = binding.address.acquire();
    if (address == nullptr) break;
    if (binding.caller == library && library_at(address) == binding.definer) return address;
  }
  const int saved_errno = errno;
  void* const address = look_up(name_, library);
  errno = saved_errno;
  if (address == nullptr || used_.load() >= bindings_.size()) return address;
  if (const unsigned slot = used_.fetch_add(1); slot < bindings_.size()) {
    bindings_[slot].caller = library;
    bindings_[slot].definer = library_at(address);
    bindings_[slot].address.release(address);
  }
  return address;
}

}  // namespace mutrace
