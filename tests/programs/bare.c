/* A server that needs nothing but a C library, of any kind. Two threads fight over a mutex. */

#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void refresh_cache(void) {
  usleep(2000);
  __asm__ volatile("");
}

static void* serve(void* nothing) {
  for (int i = 0; i < 100; ++i) {
    pthread_mutex_lock(&cache_lock);
    refresh_cache();
    pthread_mutex_unlock(&cache_lock);
    usleep(100);
  }
  return nothing;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, serve, NULL);
  serve(NULL);
  pthread_join(other, NULL);
  puts("served");
  return 0;
}
