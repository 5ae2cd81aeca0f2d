/* A C program, with no C++ runtime of its own, that loads a C++ library and names a lock. */

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "preload/include/mutrace.h"

int main(int argc, char** argv) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  mutrace_name(&mutex, "named from C");
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  if (argc < 2) return 0;
  void* plugin = dlopen(argv[1], RTLD_NOW);
  if (plugin == NULL) return 1;
  ((void (*)(void))dlsym(plugin, "plugin_unwinds"))();
  return 0;
}
