#include "report/base/system_calls.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

namespace mutrace {

std::string name_of_call(long number) {
  static constexpr struct {
    long number;
    const char* name;
  } kCalls[]{
  // NOLINT(modernize-avoid-c-arrays)
#include "system_calls.inc"
  };
  for (const auto& call : kCalls) {
    if (call.number == number) return call.name;
  }
  return fmt::format("system call {}", number);
}

}  // namespace mutrace
