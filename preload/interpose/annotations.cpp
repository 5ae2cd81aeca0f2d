// The other side of mutrace.h.

#include <cerrno>
#include <cstring>

#include "preload/include/mutrace.h"
#include "preload/interpose/real.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/release.hpp"
#include "preload/record/sleep.hpp"

namespace mutrace {
namespace {

void begin_wait(const Request& request) {
  Acquisition acquisition(request);
  if (!acquisition) return;
  acquisition.resume_wait();
  // A spin loop may announce the same wait on each turn.
  if (!acquisition.is_waiting()) acquisition.begin_wait();
  acquisition.suspend_wait();
}

void end_wait(const Request& request, int result) {
  Acquisition acquisition(request);
  if (!acquisition) return;
  acquisition.resume_wait();
  acquisition.finish(result);
}

}  // namespace

MUTRACE_EXPORT void mutrace_annotate(int event, const volatile void* lock, int mode,
                                     const char* name) {
  constexpr std::size_t kLongestName = 1024;
  if (lock == nullptr) return;
  const Request request{describe(lock, layout::Primitive::custom),
                        mode == MUTRACE_SHARED ? Mode::shared : Mode::exclusive, MUTRACE_CALLER()};
  switch (event) {
    case MUTRACE_EVENT_NAME:
      if (name != nullptr) record_name(request.lock.address, {name, strnlen(name, kLongestName)});
      break;
    case MUTRACE_EVENT_CREATED:
      record_init(request.lock, request.return_address);
      break;
    case MUTRACE_EVENT_DESTROYED:
      check_destroy(request.lock, request.return_address);
      record_destroy(request.lock, request.return_address);
      break;
    case MUTRACE_EVENT_WAIT_BEGIN:
      begin_wait(request);
      break;
    case MUTRACE_EVENT_WAIT_ABANDONED:
      end_wait(request, ETIMEDOUT);
      break;
    case MUTRACE_EVENT_ACQUIRED:
      end_wait(request, 0);
      break;
    case MUTRACE_EVENT_TRY_FAILED:
      try_acquire(request, [] { return EBUSY; });
      break;
    case MUTRACE_EVENT_RELEASING:
      release(request.lock, request.return_address, [] { return 0; });
      break;
    default:  // From a newer header.
      break;
  }
}

}  // namespace mutrace
