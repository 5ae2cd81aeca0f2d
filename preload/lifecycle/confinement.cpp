#include "preload/lifecycle/confinement.hpp"

#include <sys/prctl.h>

#include <algorithm>

#include "preload/base/libraries.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

/// A program that is started under a filter cannot read it, and so would make any call of ours.
constinit Shared<bool> would_harm_programs{};

/// Empty if the kernel is going to refuse it. libseccomp passes none, to find out what there is.
std::span<const sock_filter> filter_at(std::uintptr_t address) {
  // Where an earlier filter does not let us ask, we have to trust the program.
  const auto is_readable = [](const void* word) {
    return word != nullptr && (!sys::is_allowed(SYS_rt_sigprocmask, -1, word, nullptr, 8) ||
                               sys::is_readable(reinterpret_cast<std::uintptr_t>(word)));
  };
  const auto* const program = reinterpret_cast<const sock_fprog*>(address);
  if (!is_readable(program) || !is_readable(&program->filter) || program->len == 0 ||
      program->len > BPF_MAXINSNS || !is_readable(program->filter) ||
      !is_readable(program->filter + program->len - 1))
    return {};
  return {program->filter, program->len};
}

/// Does now what may be forbidden afterwards.
void prepare_for_filter() {
  filters.pid = sys::process_id();
  const Visit visit(this_thread, admit_thread);
  if (!visit) return;
  on_occasion(Occasion::request);
  arena.map_ahead();
  // The loader has no name for the program, so that takes a system call.
  const link_map* program = library_at(&filters);
  while (program != nullptr && program->l_prev != nullptr) program = program->l_prev;
  if (program != nullptr) module_at(reinterpret_cast<std::uintptr_t>(program->l_ld), visit->slab);
}

/// The loader skips spaces in that list. Returns whether we were on it.
bool blank_out_library(char* const* environment) {
  bool was_listed = false;
  for (char* const* entry = environment; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t name = text.starts_with("LD_PRELOAD=") ? text.find("libmutrace.so") : 0;
    // A literal may not be written to.
    if (name == 0 || name == std::string_view::npos || library_at(*entry) != nullptr) continue;
    std::fill(*entry + text.find_last_of("=: ", name) + 1,
              *entry + std::min(text.find_first_of(": ", name), text.size()), ' ');
    was_listed = true;
  }
  return was_listed;
}

void spare_programs(bool has_stderr) {
  would_harm_programs.store(true);
  // system() and popen() come through no function of ours, so this cannot wait for the exec.
  if (!blank_out_library(environ) || !has_stderr) return;
  static TextBuffer<512> line;
  (line.resize(0) << "mutrace: the seccomp filter of ").printable(image.name.view());
  line << " forbids calls that we need, so programs that it starts are not profiled\n";
  write_all(STDERR_FILENO, line.view());
}

int install_filter(std::span<const sock_filter> program, Callback real_call) {
  // A vfork child's filters are its own.
  const bool is_ours = !is_vfork_child();
  if (is_ours) prepare_for_filter();
  const bool has_stderr = standard_error_is_original();
  const std::uint32_t added = filters.add(program);
  const int result = real_call();
  const auto is_safe = [&](long number) { return is_always_harmless(program, number); };
  if (result >= 0 && sys::is_allowed(SYS_execve) && !std::ranges::all_of(sys::kCalls, is_safe))
    spare_programs(has_stderr);
  if (result < 0 || !is_ours) filters.withdraw(added);
  return result;
}

/// The thread may then do next to nothing, not even read the counter. Nor can it wait for a lock.
int enter_strict_mode(Callback real_call) {
  prepare_for_filter();
  this_thread.is_hidden = true;
  const int result = real_call();
  this_thread.is_hidden = result == 0;
  return result;
}

}  // namespace

int call_that_may_confine(long number, long first, long second, long third, Callback real_call) {
  const bool is_prctl = number == SYS_prctl;
  const int option = static_cast<int>(first);
  if (is_prctl && option == PR_SET_PTRACER) this_process.has_own_tracer = true;
  if (is_prctl && option == PR_SET_TSC && second == PR_TSC_SIGSEGV && prepare_image())
    do_without_counter();

  const auto sets_mode = [&](long of_prctl, int of_seccomp) {
    return is_prctl ? option == PR_SET_SECCOMP && second == of_prctl : option == of_seccomp;
  };
  if (sets_mode(SECCOMP_MODE_STRICT, SECCOMP_SET_MODE_STRICT) && prepare_image() &&
      !is_vfork_child())
    return enter_strict_mode(real_call);
  if (!sets_mode(SECCOMP_MODE_FILTER, SECCOMP_SET_MODE_FILTER) || !prepare_image())
    return real_call();
  const std::span<const sock_filter> program = filter_at(third);
  return program.empty() ? real_call() : install_filter(program, real_call);
}

void keep_library_from_filtered_programs(char* const* environment) {
  if (would_harm_programs.load()) blank_out_library(environment);
}

}  // namespace mutrace
