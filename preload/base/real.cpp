#include "preload/base/real.hpp"

#include <gnu/lib-names.h>

#include <span>

#include "preload/base/exports.hpp"
#include "preload/common/shared.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for the ends of a section
extern "C" [[gnu::visibility("hidden")]] mutrace::RealSymbol __start_mutrace_real[],
    __stop_mutrace_real[];
// NOLINTEND(bugprone-reserved-identifier)

namespace mutrace {
namespace {

constinit Shared<std::uint32_t> is_resolved{};

/// Before 2.34 glibc is several libraries, and libc has stubs for some of libpthread's functions.
class GlibcsLibraries {
 public:
  GlibcsLibraries() {
    for (const link_map* each = _r_debug.r_map; each != nullptr; each = each->l_next) {
      const std::string_view soname = Exports(*each).soname();
      if (soname == LIBPTHREAD_SO) threads_ = each;
      if (soname == LIBC_SO) libc_ = each;
      if (soname == LIBDL_SO) loading_ = each;
      // We need all three, so the search ends before it gets to a library that can be unloaded.
      if (threads_ != nullptr && libc_ != nullptr && loading_ != nullptr) break;
    }
  }

  [[nodiscard]] const link_map* libc() const { return libc_; }

  [[nodiscard]] void* find(const char* name) const {
    for (const link_map* const library : {threads_, libc_, loading_}) {
      if (library == nullptr) continue;
      if (void* const address = Exports(*library).find(name)) return address;
    }
    return nullptr;
  }

 private:
  const link_map* threads_ = nullptr;
  const link_map* libc_ = nullptr;
  const link_map* loading_ = nullptr;
};

}  // namespace

void RealSymbol::resolve() {
  if (is_resolved.acquire() != 0) return;
  const std::span table(+__start_mutrace_real, +__stop_mutrace_real);
  const GlibcsLibraries glibc;
  // The loader lists the libraries that a program starts with in the order of its own searches.
  bool is_behind_us = false;
  for (const link_map* each = _r_debug.r_map; each != glibc.libc(); each = each->l_next) {
    const Exports exports(*each);
    for (RealSymbol& symbol : table) {
      const bool applies =
          symbol.from == From::first || (symbol.from == From::next && is_behind_us);
      if (symbol.address != nullptr || !applies) continue;
      if (void* const found = exports.find(symbol.name)) symbol.address = found;
    }
    is_behind_us = is_behind_us || each->l_ld == _DYNAMIC;
  }
  for (RealSymbol& symbol : table) {
    if (symbol.address == nullptr) symbol.address = glibc.find(symbol.name);
  }
  is_resolved.release(1);
}

bool RealSymbol::is_glibcs() const { return exists() && address == GlibcsLibraries().find(name); }

}  // namespace mutrace
