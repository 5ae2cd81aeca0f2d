// A second file with a static lock of the same name.

#include <pthread.h>

static pthread_mutex_t twin = PTHREAD_MUTEX_INITIALIZER;

void lock_other_twin() {
  for (int i = 0; i < 6; ++i) {
    pthread_mutex_lock(&twin);
    pthread_mutex_unlock(&twin);
  }
}
