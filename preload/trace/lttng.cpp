#include "preload/trace/lttng.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>

#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"
#include "preload/state/thread.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace::trace {
namespace {

/// LTTng may lock, allocate, set errno and reach a cancellation point. A lock call may not.
template <typename Call>
void call_unseen(Call call) {
  const int saved_errno = errno;
  int cancellation = 0;
  glibc_pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  this_thread.is_hidden = true;
  call();
  this_thread.is_hidden = false;
  glibc_pthread_setcancelstate(cancellation, nullptr);
  errno = saved_errno;
}

const mutrace_lttng_module* open_module() {
  static TextBuffer<PATH_MAX> path;
  static std::array<char, PATH_MAX> target;
  const link_map* const self = library_at(path.data());
  if (self == nullptr) return nullptr;
  std::string_view directory =
      glibc_realpath(self->l_name, target.data()) != nullptr ? target.data() : self->l_name;
  directory.remove_suffix(file_name(directory).size());
  path << directory << "libmutrace-lttng.so";
  // Local, so that it takes over none of the program's symbols.
  void* const module = glibc_dlopen(path.data(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  return module != nullptr
             ? static_cast<const mutrace_lttng_module*>(glibc_dlsym(module, MUTRACE_LTTNG_MODULE))
             : nullptr;
}

}  // namespace

const char* load_lttng() {
  const char* failure = nullptr;
  call_unseen([&] {
    const mutrace_lttng_module* const module = open_module();
    if (module == nullptr) {
      const char* const reason = glibc_dlerror();
      failure = reason != nullptr ? reason : "its module was not found";
      return;
    }
    module->prepare_thread();
    this_thread.is_ready_for_lttng = true;
    this_process.allocator = library_at(glibc_dlsym(RTLD_DEFAULT, "malloc"));
    this_process.lttng.release(module);
    for (std::size_t probe = 0; probe < kSemaphores.size(); ++probe) {
      this_process.lttng_states[probe].release(module->state_of(static_cast<int>(probe)));
    }
  });
  return failure;
}

void prepare_thread_for_lttng() {
  if (const mutrace_lttng_module* const module = this_process.lttng.acquire()) {
    call_unseen(module->prepare_thread);
    this_thread.is_ready_for_lttng = true;
  }
}

void emit_to_lttng(int probe, const mutrace_event& event) {
  // A thread that is older than the module has yet to allocate, which it cannot do inside malloc.
  if (!this_thread.is_ready_for_lttng) {
    if (library_at(reinterpret_cast<void*>(event.caller)) == this_process.allocator) return;
    prepare_thread_for_lttng();
  }
  call_unseen([&] { this_process.lttng.acquire()->emit(probe, &event); });
}

bool lies_in_lttng(std::uintptr_t code) {
  const link_map* const module = library_at(reinterpret_cast<void*>(code));
  return module != nullptr && file_name(module->l_name).starts_with("liblttng-ust");
}

}  // namespace mutrace::trace
