#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstdarg>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/confinement.hpp"

namespace mutrace {
namespace {

MUTRACE_IN_TABLE RealSymbol real_prctl{nullptr, "prctl"};

}  // namespace

MUTRACE_EXPORT int prctl(int option, ...) noexcept {
  std::array<long, 4> words{};
  std::va_list list;
  va_start(list, option);
  for (long& word : words) word = va_arg(list, long);
  va_end(list);
  RealSymbol::resolve();
  return call_that_may_confine(SYS_prctl, option, words[0], words[1], [&] {
    return reinterpret_cast<int (*)(int, ...)>(real_prctl.address)(option, words[0], words[1],
                                                                   words[2], words[3]);
  });
}

}  // namespace mutrace
