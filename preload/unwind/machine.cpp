#include "preload/unwind/machine.hpp"

asm(R"(
  .pushsection .text
  .globl mutrace_call_on_stack
  .hidden mutrace_call_on_stack
  .type mutrace_call_on_stack, %function
  .p2align 4
mutrace_call_on_stack:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
)"
#else
    R"(
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
  ret
)"
#endif
    R"(
  .cfi_endproc
  .size mutrace_call_on_stack, . - mutrace_call_on_stack
  .popsection
)");
