// The calls that matter to stack walking.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "preload/entry/export.hpp"
#include "preload/state/process.hpp"
#include "preload/state/thread.hpp"

namespace mutrace {

MUTRACE_REAL(dlclose);
MUTRACE_REAL(pipe2);
MUTRACE_REAL(mincore);

/// The epoch changes before as well, since another thread may load a library into the gap before
/// this call has returned.
MUTRACE_EXPORT int dlclose(void* handle) noexcept {
  this_process.code_epoch.fetch_add(1);
  const int result = real_dlclose(handle);
  this_process.code_epoch.fetch_add(1);
  return result;
}

/// libunwind before 1.8 opens a pipe when it starts, which only its local interface uses. The
/// program would see the descriptors, and if we closed them libunwind would keep their numbers.
MUTRACE_EXPORT int pipe2(int* descriptors, int flags) noexcept {
  if (!this_thread.is_in_libunwind) return real_pipe2(descriptors, flags);
  errno = EMFILE;
  return -1;
}

/// It also tries this, for the same interface, and systemd's usual filter kills for it.
MUTRACE_EXPORT int mincore(void* address, std::size_t length, unsigned char* pages) noexcept {
  return this_thread.is_in_libunwind ? 0 : real_mincore(address, length, pages);
}

}  // namespace mutrace
