#include "preload/base/late.hpp"

#include <cerrno>

#include "preload/base/exports.hpp"
#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"

namespace mutrace {
namespace {

struct Search {
  const char* name;
  void* first = nullptr;
  int count = 0;
};

int search_library(dl_phdr_info* info, std::size_t /*size*/, void* argument) {
  auto& search = *static_cast<Search*>(argument);
  const link_map* const library = library_at(info->dlpi_phdr);
  if (library == nullptr || library->l_ld == _DYNAMIC) return 0;
  if (void* const address = Exports(*library).find(search.name)) {
    if (search.count++ == 0) search.first = address;
  }
  return 0;
}

void* look_up(const char* name, const link_map* caller) {
  // dlsym would deadlock against a library's constructor that waits for this thread. So it is asked
  // only if there is a choice to make.
  Search search{name};
  glibc_dl_iterate_phdr(search_library, &search);
  if (search.count == 1) return search.first;
  void* found = glibc_dlsym(RTLD_NEXT, name);
  if (found == nullptr && caller != nullptr && caller->l_name[0] != '\0') {
    if (void* const library = glibc_dlopen(caller->l_name, RTLD_LAZY | RTLD_NOLOAD)) {
      found = glibc_dlsym(library, name);
      dlclose(library);
    }
  }
  if (found == nullptr) glibc_dlerror();
  return found != nullptr ? found : search.first;
}

}  // namespace

void* LateSymbol::search(const char* name, const void* caller) {
  const link_map* const library = library_at(caller);
  for (const Binding& binding : bindings_) {
    void* const address = binding.address.acquire();
    if (address == nullptr) break;
    if (binding.caller == library && library_at(address) == binding.definer) return address;
  }
  const int saved_errno = errno;
  void* const address = look_up(name, library);
  errno = saved_errno;
  if (library == _r_debug.r_map) {
    const auto memory = find_library(reinterpret_cast<std::uintptr_t>(caller)).memory;
    program_start_.store(reinterpret_cast<std::uintptr_t>(memory.data()));
    program_size_.store(memory.size());
    for_program_.release(address);
  }
  if (address == nullptr || used_.load() >= bindings_.size()) return address;
  if (const unsigned slot = used_.fetch_add(1); slot < bindings_.size()) {
    bindings_[slot].caller = library;
    bindings_[slot].definer = library_at(address);
    bindings_[slot].address.release(address);
  }
  return address;
}

}  // namespace mutrace
