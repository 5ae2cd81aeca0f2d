// A library that is opened with RTLD_DEEPBIND, or in another namespace, calls glibc past us. It may
// start threads and wait for locks, so from then on the process needs the sampler.

#include <dlfcn.h>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/record/call.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(dlopen);
MUTRACE_REAL(dlmopen);

/// Returns the function that the call is to go on to.
void* before_opening(const RealSymbol& real, bool passes_us) {
  if (passes_us) {
    if (const Visit visit(this_thread, admit_thread); visit) on_occasion(Occasion::unseen_waits);
  }
  RealSymbol::resolve();
  return real.address;
}

}  // namespace

extern "C" [[gnu::used]] void* mutrace_before_dlopen(const char* /*file*/, int mode) {
  return before_opening(real_dlopen, (mode & RTLD_DEEPBIND) != 0);
}

extern "C" [[gnu::used]] void* mutrace_before_dlmopen(Lmid_t space, const char* /*file*/,
                                                      int mode) {
  return before_opening(real_dlmopen, space != LM_ID_BASE || (mode & RTLD_DEEPBIND) != 0);
}

// The real call is a jump, since the loader searches the paths of the library that it returns to.
#if defined(__x86_64__)
#define MUTRACE_CALL_AND_JUMP(hook)                                                      \
  "endbr64\n push %rdi\n push %rsi\n push %rdx\n .cfi_adjust_cfa_offset 24\n call " hook \
  "\n pop %rdx\n pop %rsi\n pop %rdi\n .cfi_adjust_cfa_offset -24\n jmp *%rax\n"
#else
#define MUTRACE_CALL_AND_JUMP(hook)                                                         \
  "hint #34\n stp x0, x1, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n stp x2, x30, [sp, 16]\n" \
  ".cfi_offset x30, -8\n bl " hook                                                          \
  "\n mov x16, x0\n ldp x2, x30, [sp, 16]\n .cfi_restore x30\n"                             \
  "ldp x0, x1, [sp], 32\n .cfi_adjust_cfa_offset -32\n br x16\n"
#endif
#define MUTRACE_OPENER(name)                                                                 \
  asm(".pushsection .text\n .p2align 4\n .globl " name "\n .type " name ", %function\n" name \
      ":\n .cfi_startproc\n" MUTRACE_CALL_AND_JUMP(                                          \
          "mutrace_before_" name) ".cfi_endproc\n .size " name ", . - " name "\n .popsection")
MUTRACE_OPENER("dlopen");
MUTRACE_OPENER("dlmopen");

}  // namespace mutrace
