#pragma once

#include <pthread.h>

struct Pool {
  Pool();
  pthread_mutex_t mutex;
  long size = 0;
};

void check_out(Pool& pool);
void check_in(Pool& pool);

/// The program's own wrappers.
void my_mutex_lock(pthread_mutex_t* mutex);
void my_mutex_unlock(pthread_mutex_t* mutex);

/// Returns a little after another thread has begun to wait for the mutex.
void await_waiter(pthread_mutex_t* mutex);
