// The shortest program that has a report.

#include <pthread.h>

int main() {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  return pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex);
}
