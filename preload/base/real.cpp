#include "preload/base/real.hpp"

#include <gnu/libc-version.h>

#include <cerrno>
#include <span>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for the ends of a section
extern "C" [[gnu::visibility("hidden")]] mutrace::RealSymbol __start_mutrace_real[],
    __stop_mutrace_real[];
// NOLINTEND(bugprone-reserved-identifier)

namespace mutrace {
namespace {

void look_up(RealSymbol& symbol) {
  if (symbol.address != nullptr) return;
  void* found = dlsym(RTLD_NEXT, symbol.name);
  if (symbol.old_version != nullptr &&
      found == dlvsym(RTLD_NEXT, symbol.name, symbol.old_version)) {
    if (void* const current = dlvsym(RTLD_NEXT, symbol.name, symbol.version)) found = current;
  }
  symbol.address = found;
}

}  // namespace

void RealSymbol::resolve() {
  const int saved_errno = errno;
  look_up(*this);
  for (RealSymbol& other : std::span(+__start_mutrace_real, +__stop_mutrace_real)) look_up(other);
  errno = saved_errno;
}

bool RealSymbol::is_glibcs() {
  look_up(*this);
  const link_map* const libc = library_at(reinterpret_cast<void*>(gnu_get_libc_version));
  return libc != nullptr && library_at(address) == libc;
}

}  // namespace mutrace
