#include "preload/trace/lttng.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>

#include "preload/process/messages.hpp"
#include "preload/record/thread.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace::trace {
namespace {

constinit Shared<const mutrace_lttng_module*> loaded{};
constinit const link_map* allocator = nullptr;

const link_map* module_at(void* address) {
  dl_find_object found;
  return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : nullptr;
}

/// LTTng may lock, allocate, set errno and reach a cancellation point. A lock call may not.
template <typename Call>
void call_unseen(Call call) {
  const int saved_errno = errno;
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  local.is_hidden = true;
  call();
  local.is_hidden = false;
  pthread_setcancelstate(cancellation, nullptr);
  errno = saved_errno;
}

const mutrace_lttng_module* open_module() {
  static TextBuffer<PATH_MAX> path;
  static std::array<char, PATH_MAX> target;
  const link_map* const self = module_at(&loaded);
  if (self == nullptr) return nullptr;
  std::string_view directory =
      realpath(self->l_name, target.data()) != nullptr ? target.data() : self->l_name;
  directory.remove_suffix(file_name_of(directory).size());
  path << directory << "libmutrace-lttng.so";
  // Local, so that it takes over none of the program's symbols.
  void* const module = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  return module != nullptr
             ? static_cast<const mutrace_lttng_module*>(dlsym(module, MUTRACE_LTTNG_MODULE))
             : nullptr;
}

}  // namespace

void load_lttng() {
  call_unseen([] {
    const mutrace_lttng_module* const module = open_module();
    if (module == nullptr) {
      const char* const reason = dlerror();
      static TextBuffer<1024> message;
      say((message << "mutrace: no events for LTTng: "
                   << (reason != nullptr ? reason : "its module was not found")
                   << ". The module is built where liblttng-ust-dev is installed.\n")
              .view());
      return;
    }
    module->prepare_thread();
    local.is_ready_for_lttng = true;
    allocator = module_at(dlsym(RTLD_DEFAULT, "malloc"));
    loaded.release(module);
    for (std::size_t probe = 0; probe < lttng_states.size(); ++probe) {
      lttng_states[probe].release(module->state_of(static_cast<int>(probe)));
    }
  });
}

void prepare_thread_for_lttng() {
  if (const mutrace_lttng_module* const module = loaded.acquire()) {
    call_unseen(module->prepare_thread);
    local.is_ready_for_lttng = true;
  }
}

void emit_to_lttng(int probe, const mutrace_event& event) {
  // A thread that is older than the module has yet to allocate, which it cannot do inside malloc.
  if (!local.is_ready_for_lttng) {
    if (module_at(reinterpret_cast<void*>(event.caller)) == allocator) return;
    prepare_thread_for_lttng();
  }
  call_unseen([&] { loaded.acquire()->emit(probe, &event); });
}

bool lies_in_lttng(std::uintptr_t code) {
  const link_map* const module = module_at(reinterpret_cast<void*>(code));
  return module != nullptr && file_name_of(module->l_name).starts_with("liblttng-ust");
}

}  // namespace mutrace::trace
