// The calls that matter to the sampler. It finds out which thread holds a lock of glibc's, but gets
// a stack only from one that is blocked. So the two functions that keep such a lock while the
// program's own code runs leave a claim.

#include <link.h>

#include <cstdio>

#include "preload/base/glibc.hpp"
#include "preload/entry/export.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/record/call.hpp"
#include "preload/record/hold_timing.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(flockfile);
MUTRACE_REAL(ftrylockfile);
MUTRACE_REAL(funlockfile);
MUTRACE_REAL(dl_iterate_phdr);

std::uintptr_t lock_of(const FILE* stream) {
  return reinterpret_cast<std::uintptr_t>(stream->_lock);
}

[[gnu::always_inline]] inline void claim(std::uintptr_t address, std::uintptr_t caller,
                                         Visit::Admit admit) {
  const Visit visit(this_thread, admit);
  if (!visit || !image.samples || is_paused()) return;
  add_claim(*visit, address, visit.stack_from(caller), callers_stack_pointer());
}

void give_up(std::uintptr_t address) {
  if (const Visit visit(this_thread); visit) visit->claimed.end(address);
}

}  // namespace

MUTRACE_EXPORT void flockfile(FILE* stream) noexcept {
  real_flockfile(stream);
  claim(lock_of(stream), MUTRACE_CALLER(), admit_thread);
}

MUTRACE_EXPORT int ftrylockfile(FILE* stream) noexcept {
  const int result = real_ftrylockfile(stream);
  if (result == 0) claim(lock_of(stream), MUTRACE_CALLER(), admit_thread);
  return result;
}

MUTRACE_EXPORT void funlockfile(FILE* stream) noexcept {
  give_up(lock_of(stream));
  real_funlockfile(stream);
}

/// Sanitizers and unwinders call this before anything has started, so it admits no thread.
MUTRACE_EXPORT int dl_iterate_phdr(int (*callback)(dl_phdr_info*, std::size_t, void*), void* data) {
  claim(layout::kLoaderLock, MUTRACE_CALLER(), nullptr);
  const int result = real_dl_iterate_phdr(callback, data);
  give_up(layout::kLoaderLock);
  return result;
}

}  // namespace mutrace
