#pragma once

// What the recorder needs of glibc for itself. Nothing here is bound by the loader: so neither the
// program nor another preload can replace it, and one build loads with every glibc from 2.28 on.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "preload/base/real.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-redundant-declaration): glibc's names
extern "C" {
void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*routine)(void*), void* argument);
void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int execute);

// These came after 2.28, so their entries may not exist.
#if !__GLIBC_PREREQ(2, 30)
int pthread_mutex_clocklock(pthread_mutex_t*, clockid_t, const timespec*) noexcept;
int pthread_rwlock_clockrdlock(pthread_rwlock_t*, clockid_t, const timespec*) noexcept;
int pthread_rwlock_clockwrlock(pthread_rwlock_t*, clockid_t, const timespec*) noexcept;
int pthread_cond_clockwait(pthread_cond_t*, pthread_mutex_t*, clockid_t, const timespec*);
int sem_clockwait(sem_t*, clockid_t, const timespec*);
#endif
#if !__GLIBC_PREREQ(2, 32)
const char* strerrordesc_np(int) noexcept;
#endif
#if !__GLIBC_PREREQ(2, 34)
pid_t _Fork() noexcept;
int execveat(int, const char*, char* const*, char* const*, int) noexcept;
#endif
}

#define MUTRACE_FOR_EACH_OF_GLIBC(apply)                                                       \
  apply(_pthread_cleanup_pop) apply(_pthread_cleanup_push) apply(clock_gettime)                \
      apply(dl_iterate_phdr) apply(dlerror) apply(dlopen) apply(dlsym) apply(fcloseall)        \
          apply(getauxval) apply(pthread_attr_destroy) apply(pthread_attr_getstacksize)        \
              apply(pthread_attr_init) apply(pthread_getcpuclockid) apply(pthread_key_create)  \
                  apply(pthread_mutexattr_getpshared) apply(pthread_self)                      \
                      apply(pthread_setcancelstate) apply(pthread_setspecific) apply(realpath) \
                          apply(pthread_testcancel) apply(sigaction) apply(strerrordesc_np)
// NOLINTEND(bugprone-reserved-identifier,readability-redundant-declaration)

namespace mutrace {

#define MUTRACE_DECLARE(name) extern MUTRACE_REAL_TYPE(name) glibc_##name;
MUTRACE_FOR_EACH_OF_GLIBC(MUTRACE_DECLARE)
#undef MUTRACE_DECLARE

/// Whether the process has never had a second thread.
bool is_single_threaded();

/// Before 2.32 glibc does not say, so we must be told.
void note_second_thread();

}  // namespace mutrace
