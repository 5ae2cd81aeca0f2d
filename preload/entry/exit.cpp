#include <unistd.h>

#include <cstdlib>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/ending.hpp"
#include "preload/lifecycle/recording.hpp"

namespace mutrace {

// NOLINTBEGIN(bugprone-reserved-identifier): these are libc's names

MUTRACE_REAL(_exit);
MUTRACE_REAL(quick_exit);

MUTRACE_EXPORT void _exit(int status) {
  if (!may_be_vfork_child()) end_process(status);
  real__exit(status);
  __builtin_unreachable();
}

MUTRACE_EXPORT void _Exit(int status) noexcept { _exit(status); }

MUTRACE_EXPORT void quick_exit(int status) noexcept {
  this_process.quick_exit_status = status;
  real_quick_exit(status);
  __builtin_unreachable();
}

// Our handlers may end the process, so none may be registered before them. Those of atexit need no
// such care: we can run them ourselves.

MUTRACE_EXPORT int on_exit(void (*handler)(int, void*), void* argument) noexcept {
  register_exit_handlers();
  return real_on_exit(handler, argument);
}

MUTRACE_EXPORT int __cxa_at_quick_exit(void (*handler)(void*), void* library) noexcept {
  register_exit_handlers();
  return real___cxa_at_quick_exit(handler, library);
}

// NOLINTEND(bugprone-reserved-identifier)

}  // namespace mutrace
