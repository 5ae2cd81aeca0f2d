// The calls that matter to stack walking.

#include <cerrno>

#include "preload/interpose/real.hpp"
#include "preload/unwind/modules.hpp"
#include "preload/unwind/rule.hpp"

namespace mutrace {

/// The epoch changes before as well, since another thread may load a library into the gap before
/// this call has returned.
MUTRACE_EXPORT int dlclose(void* handle) noexcept {
  unwind::code_epoch.fetch_add(1);
  const int result = real().dlclose(handle);
  unwind::code_epoch.fetch_add(1);
  return result;
}

/// libunwind before 1.8 opens a pipe when it starts, which only its local interface uses. The
/// program would see the descriptors, and if we closed them libunwind would keep their numbers.
MUTRACE_EXPORT int pipe2(int* descriptors, int flags) noexcept {
  if (!unwind::inside_libunwind) return real().pipe2(descriptors, flags);
  errno = EMFILE;
  return -1;
}

/// It also tries this, for the same interface, and systemd's usual filter kills for it.
MUTRACE_EXPORT int mincore(void* address, std::size_t length, unsigned char* pages) noexcept {
  return unwind::inside_libunwind ? 0 : real().mincore(address, length, pages);
}

}  // namespace mutrace
