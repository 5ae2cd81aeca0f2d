// The calls that matter to stack walking.

#include <dlfcn.h>

#include "preload/entry/export.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

MUTRACE_REAL(dlclose);

/// The epoch changes before as well, since another thread may load a library into the gap before
/// this call has returned.
MUTRACE_EXPORT int dlclose(void* handle) noexcept {
  this_process.code_epoch.fetch_add(1);
  const int result = real_dlclose(handle);
  this_process.code_epoch.fetch_add(1);
  return result;
}

}  // namespace mutrace
