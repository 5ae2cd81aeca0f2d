#pragma once

// What stack walking needs from the processor.

#include <cstdint>

namespace mutrace {

/// Enough of a frame to find its caller: compilers base frames on these two registers only.
struct Registers {
  std::uintptr_t pc;
  std::uintptr_t sp;
  std::uintptr_t fp;
};

[[gnu::always_inline]] inline Registers current_registers() {
  Registers now;
#if defined(__x86_64__)
  asm volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
               : "=a"(now.pc), "=c"(now.sp), "=d"(now.fp));
#else
  asm volatile("mov %2, x29\n mov %1, sp\n adr %0, ." : "=r"(now.pc), "=r"(now.sp), "=r"(now.fp));
#endif
  return now;
}

/// A saved return address without its pointer-authentication code.
constexpr std::uintptr_t plain_address(std::uintptr_t saved) { return saved << 16 >> 16; }

/// Calls `function(argument)` on the stack that ends at `top`. Signals must be blocked.
extern "C" void mutrace_call_on_stack(void* argument, void (*function)(void*), void* top);

}  // namespace mutrace
