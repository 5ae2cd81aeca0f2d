// The calls that matter to the sampler. It finds out which thread holds a lock of glibc's, but gets
// a stack only from one that is blocked. So the two functions that keep such a lock while the
// program's own code runs leave a claim.

#include <link.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdarg>
#include <cstdio>

#include "preload/base/glibc.hpp"
#include "preload/entry/export.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/record/call.hpp"
#include "preload/record/claims.hpp"
#include "preload/record/timers.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(flockfile);
MUTRACE_REAL(ftrylockfile);
MUTRACE_REAL(funlockfile);
MUTRACE_REAL(dl_iterate_phdr);
MUTRACE_REAL(sigaltstack);
MUTRACE_IN_TABLE RealSymbol real_prctl{nullptr, "prctl"};

std::uintptr_t lock_of(const FILE* stream) {
  return reinterpret_cast<std::uintptr_t>(stream->_lock);
}

void claim(std::uintptr_t address, std::uintptr_t caller, Visit::Admit admit) {
  const Visit visit(this_thread, admit);
  if (!visit || !image.samples || is_paused()) return;
  add_claim(*visit, address, visit.stack_from(caller), now());
  if (visit->sampling.claim_group.load()) start_timer(*visit);
}

void give_up(std::uintptr_t address) {
  if (const Visit visit(this_thread); visit) end_claim(*visit, address);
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
  claim(Claim::kLoader, MUTRACE_CALLER(), nullptr);
  const int result = real_dl_iterate_phdr(callback, data);
  give_up(Claim::kLoader);
  return result;
}

/// The kernel accepts a signal stack that is too small for any signal, and kills when one comes.
MUTRACE_EXPORT int sigaltstack(const stack_t* stack, stack_t* old) noexcept {
#if defined(__x86_64__)
  constexpr std::size_t kEnough = 8 << 10;
#else
  constexpr std::size_t kEnough = 16 << 10;
#endif
  const int result = real_sigaltstack(stack, old);
  // Two frames of the kernel's, which are largest with AMX, and two handlers.
  constexpr unsigned long kFrameSizeKey = 51;  // AT_MINSIGSTKSZ
  const std::size_t ample =
      kEnough + 2 * std::max<std::size_t>(glibc_getauxval(kFrameSizeKey), kEnough / 2);
  if (result != 0 || stack == nullptr || (stack->ss_flags & SS_DISABLE) != 0 ||
      stack->ss_size >= ample)
    return result;
  const bool is_cramped = stack->ss_size < kEnough;
  this_process.has_tight_signal_stack |= !is_cramped;
  this_thread.is_cramped |= is_cramped;
  if (const Visit visit(this_thread); visit) is_cramped ? deny_timer(*visit) : stop_timer(*visit);
  return result;
}

/// A process can name only one other that may read it, and cannot ask whom it has named.
MUTRACE_EXPORT int prctl(int option, ...) noexcept {
  std::array<unsigned long, 4> words{};
  std::va_list list;
  va_start(list, option);
  for (unsigned long& word : words) word = va_arg(list, unsigned long);
  va_end(list);
  if (option == PR_SET_PTRACER) this_process.has_own_tracer = true;
  if (option == PR_SET_TSC && words[0] == PR_TSC_SIGSEGV && prepare_image()) do_without_counter();
  RealSymbol::resolve();
  return reinterpret_cast<int (*)(int, ...)>(real_prctl.address)(option, words[0], words[1],
                                                                 words[2], words[3]);
}

}  // namespace mutrace
