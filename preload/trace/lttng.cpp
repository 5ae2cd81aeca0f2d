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
  dl_find_object self;
  if (_dl_find_object(&loaded, &self) != 0) return nullptr;
  static std::array<char, PATH_MAX> target;
  std::string_view directory = realpath(self.dlfo_link_map->l_name, target.data()) != nullptr
                                   ? target.data()
                                   : self.dlfo_link_map->l_name;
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
                   << (reason != nullptr ? reason : "its module was not found") << "\n")
              .view());
      return;
    }
    module->prepare_thread();
    loaded.release(module);
    for (std::size_t probe = 0; probe < lttng_states.size(); ++probe) {
      lttng_states[probe].release(module->state_of(static_cast<int>(probe)));
    }
  });
}

void prepare_thread_for_lttng() {
  if (const mutrace_lttng_module* const module = loaded.acquire())
    call_unseen(module->prepare_thread);
}

void emit_to_lttng(int probe, const mutrace_event& event) {
  call_unseen([&] { loaded.acquire()->emit(probe, &event); });
}

bool lies_in_lttng(std::uintptr_t code) {
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(code), &found) == 0 &&
         file_name_of(found.dlfo_link_map->l_name).starts_with("liblttng-ust");
}

}  // namespace mutrace::trace
