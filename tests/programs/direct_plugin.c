/* A plugin whose calls go straight to glibc if it is opened with RTLD_DEEPBIND or dlmopen. */

#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

int plugin_keeper(pthread_mutex_t* mutex) {
  pthread_mutex_lock(mutex);
  while (access("state0", F_OK) == 0) usleep(2000);
  return pthread_mutex_unlock(mutex) + 1;
}

int plugin_visitor(pthread_mutex_t* mutex) {
  pthread_mutex_lock(mutex);
  return pthread_mutex_unlock(mutex) + 1;
}

int plugin_unlocker(pthread_mutex_t* mutex) { return pthread_mutex_unlock(mutex) + 1; }

static void* keep(void* mutex) { return plugin_keeper(mutex) != 0 ? NULL : mutex; }

int plugin_with_threads(pthread_mutex_t* mutex) {
  pthread_t other;
  pthread_create(&other, NULL, keep, mutex);
  keep(mutex);
  return pthread_join(other, NULL);
}
