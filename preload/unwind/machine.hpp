#pragma once

// What stack walking needs from the processor.

#include <cstdint>

namespace mutrace {

/// Enough of a frame to find its caller: compilers base frames on these two registers only.
struct Registers {
  std::uintptr_t pc;
  std::uintptr_t sp;
  std::uintptr_t fp;
  /// On AArch64, where an interrupted function may still have its return address.
  std::uintptr_t link;
};

/// Their numbers in the unwind tables. On x86-64 the return address is in no register.
#if defined(__x86_64__)
enum DwarfRegister : std::uint8_t { kFramePointer = 6, kStackPointer = 7, kProgramCounter = 16 };
inline constexpr bool kHasLinkRegister = false;
#else
enum DwarfRegister : std::uint8_t { kFramePointer = 29, kStackPointer = 31, kProgramCounter = 32 };
inline constexpr bool kHasLinkRegister = true;
#endif

/// Whether the instruction at `pc` is a system call that is to be made again, or follows one.
inline bool is_at_system_call(std::uintptr_t pc) {
#if defined(__x86_64__)
  constexpr std::uint16_t kInstruction = 0x050f;
#else
  constexpr std::uint32_t kInstruction = 0xd400'0001;
#endif
  const auto* const code = reinterpret_cast<const std::byte*>(pc);
  return __builtin_memcmp(code, &kInstruction, sizeof kInstruction) == 0 ||
         __builtin_memcmp(code - sizeof kInstruction, &kInstruction, sizeof kInstruction) == 0;
}

[[gnu::always_inline]] inline Registers current_registers() {
  Registers now{};
#if defined(__x86_64__)
  asm volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
               : "=a"(now.pc), "=c"(now.sp), "=d"(now.fp));
#else
  asm volatile("mov %2, x29\n mov %1, sp\n adr %0, ." : "=r"(now.pc), "=r"(now.sp), "=r"(now.fp));
#endif
  return now;
}

/// As it was at the call of the function that this ends up in. On x86-64, that call's return
/// address lies just below.
[[gnu::always_inline]] inline std::uintptr_t callers_stack_pointer() {
  auto pointer = reinterpret_cast<std::uintptr_t>(__builtin_dwarf_cfa());
  asm("" : "+r"(pointer));  // GCC 16 crashes if it gets to narrow the address itself.
  return pointer;
}

/// A saved return address without its pointer-authentication code.
constexpr std::uintptr_t plain_address(std::uintptr_t saved) { return saved << 16 >> 16; }

}  // namespace mutrace
