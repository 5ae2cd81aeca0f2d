#pragma once

// What the scenarios use, and glibc 2.28 lacks. The weak ones are there under the library.

#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
#define _SC_MINSIGSTKSZ 249
inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }
inline void closefrom(int first) {
  for (int file = first; file < 1024; ++file) close(file);
}
extern "C" {
[[gnu::weak]] int pthread_mutex_clocklock(pthread_mutex_t*, clockid_t, const timespec*);
[[gnu::weak]] int pthread_rwlock_clockrdlock(pthread_rwlock_t*, clockid_t, const timespec*);
[[gnu::weak]] int pthread_rwlock_clockwrlock(pthread_rwlock_t*, clockid_t, const timespec*);
[[gnu::weak]] int pthread_cond_clockwait(pthread_cond_t*, pthread_mutex_t*, clockid_t,
                                         const timespec*);
[[gnu::weak]] int sem_clockwait(sem_t*, clockid_t, const timespec*);
[[gnu::weak]] int execveat(int, const char*, char* const*, char* const*, int);
[[gnu::weak]] pid_t _Fork();
}
#endif
