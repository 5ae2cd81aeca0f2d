#include "preload/base/glibc.hpp"

#include "preload/common/shared.hpp"

namespace mutrace {

#define MUTRACE_DEFINE(name) \
  MUTRACE_IN_TABLE MUTRACE_REAL_TYPE(name) glibc_##name{{nullptr, #name, RealSymbol::From::glibc}};
MUTRACE_FOR_EACH_OF_GLIBC(MUTRACE_DEFINE)
#undef MUTRACE_DEFINE

namespace {

MUTRACE_IN_TABLE RealSymbol single_threaded{nullptr, "__libc_single_threaded",
                                            RealSymbol::From::first};
constinit Shared<std::uint8_t> has_met_second_thread{};

}  // namespace

bool is_single_threaded() {
  const auto* const flag = static_cast<const char*>(single_threaded.address);
  return flag != nullptr ? *flag != 0 : has_met_second_thread.load() == 0;
}

void note_second_thread() { has_met_second_thread.store(1); }

}  // namespace mutrace
