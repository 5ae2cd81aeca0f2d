#include "preload/interpose/real.hpp"

#include <gnu/libc-version.h>

namespace mutrace {

constinit RealFunctions real_functions{};

namespace {

template <typename Function>
void resolve(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// For a function whose old version has other code. Before glibc 2.36, dlsym gave the old one.
template <typename Function>
void resolve_current(Function*& function, const char* name, const char* old, const char* current) {
  resolve(function, name);
  if (old != nullptr && reinterpret_cast<void*>(function) == dlvsym(RTLD_NEXT, name, old)) {
    void* const replacement = dlvsym(RTLD_NEXT, name, current);
    if (replacement != nullptr) function = reinterpret_cast<Function*>(replacement);
  }
}

#if defined(__x86_64__)
constexpr const char* kOldCondition = "GLIBC_2.2.5";
constexpr const char* kOldQuickExit = "GLIBC_2.10";
#else
constexpr const char* kOldCondition = nullptr;
constexpr const char* kOldQuickExit = "GLIBC_2.17";
#endif

template <typename Function>
void resolve_condition(Function*& function, const char* name) {
  resolve_current(function, name, kOldCondition, "GLIBC_2.3.2");
}

template <typename Function>
const link_map* module_of(Function* function) {
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(function), &found) == 0 ? found.dlfo_link_map
                                                                         : nullptr;
}

}  // namespace

void resolve_real_functions() {
  RealFunctions& next = real_functions;
  // Mutexes first: should the loader allocate, the program's allocator will need them.
  resolve(next.mutex_lock, "pthread_mutex_lock");
  resolve(next.mutex_trylock, "pthread_mutex_trylock");
  resolve(next.mutex_unlock, "pthread_mutex_unlock");
  resolve(next.mutex_init, "pthread_mutex_init");
  resolve(next.mutex_destroy, "pthread_mutex_destroy");
  resolve(next.mutex_timedlock, "pthread_mutex_timedlock");
  resolve(next.mutex_clocklock, "pthread_mutex_clocklock");

  resolve(next.rwlock_rdlock, "pthread_rwlock_rdlock");
  resolve(next.rwlock_wrlock, "pthread_rwlock_wrlock");
  resolve(next.rwlock_tryrdlock, "pthread_rwlock_tryrdlock");
  resolve(next.rwlock_trywrlock, "pthread_rwlock_trywrlock");
  resolve(next.rwlock_unlock, "pthread_rwlock_unlock");
  resolve(next.rwlock_init, "pthread_rwlock_init");
  resolve(next.rwlock_destroy, "pthread_rwlock_destroy");
  resolve(next.rwlock_timedrdlock, "pthread_rwlock_timedrdlock");
  resolve(next.rwlock_timedwrlock, "pthread_rwlock_timedwrlock");
  resolve(next.rwlock_clockrdlock, "pthread_rwlock_clockrdlock");
  resolve(next.rwlock_clockwrlock, "pthread_rwlock_clockwrlock");

  resolve_condition(next.cond_init, "pthread_cond_init");
  resolve_condition(next.cond_destroy, "pthread_cond_destroy");
  resolve_condition(next.cond_signal, "pthread_cond_signal");
  resolve_condition(next.cond_broadcast, "pthread_cond_broadcast");
  resolve_condition(next.cond_wait, "pthread_cond_wait");
  resolve_condition(next.cond_timedwait, "pthread_cond_timedwait");
  resolve(next.cond_clockwait, "pthread_cond_clockwait");

  resolve(next.spin_init, "pthread_spin_init");
  resolve(next.spin_destroy, "pthread_spin_destroy");
  resolve(next.spin_lock, "pthread_spin_lock");
  resolve(next.spin_trylock, "pthread_spin_trylock");
  resolve(next.spin_unlock, "pthread_spin_unlock");

  resolve(next.sem_init, "sem_init");
  resolve(next.sem_destroy, "sem_destroy");
  resolve(next.sem_post, "sem_post");
  resolve(next.sem_wait, "sem_wait");
  resolve(next.sem_trywait, "sem_trywait");
  resolve(next.sem_timedwait, "sem_timedwait");
  resolve(next.sem_clockwait, "sem_clockwait");

  resolve(next.barrier_init, "pthread_barrier_init");
  resolve(next.barrier_destroy, "pthread_barrier_destroy");
  resolve(next.barrier_wait, "pthread_barrier_wait");

  resolve(next.mtx_init, "mtx_init");
  resolve(next.thrd_create, "thrd_create");
  resolve(next.create, "pthread_create");

  resolve(next.exit_now, "_exit");
  resolve_current(next.quick_exit, "quick_exit", kOldQuickExit, "GLIBC_2.24");
  resolve(next.on_exit, "on_exit");
  resolve(next.at_quick_exit, "__cxa_at_quick_exit");
  resolve(next.execve, "execve");
  resolve(next.execvpe, "execvpe");
  resolve(next.fexecve, "fexecve");
  resolve(next.execveat, "execveat");
  resolve(next.dlclose, "dlclose");
  resolve(next.pipe2, "pipe2");
  resolve(next.mincore, "mincore");
}

bool next_lock_calls_are_glibcs() {
  const link_map* const libc = module_of(gnu_get_libc_version);
  return libc != nullptr && module_of(real_functions.mutex_lock) == libc &&
         module_of(real_functions.mutex_trylock) == libc &&
         module_of(real_functions.mutex_unlock) == libc &&
         module_of(real_functions.rwlock_rdlock) == libc &&
         module_of(real_functions.rwlock_unlock) == libc;
}

}  // namespace mutrace
