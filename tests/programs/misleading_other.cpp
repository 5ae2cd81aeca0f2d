#include <unistd.h>

#include <cstdlib>

#include "tests/programs/misleading.hpp"

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
Pool::Pool() {
  pthread_mutex_init(&mutex, nullptr);  // pool_init
}

void check_out(Pool& pool) {
  __atomic_fetch_add(&pool.size, 1, __ATOMIC_RELAXED);
  pthread_mutex_lock(&pool.mutex);  // check_out
}

void check_in(Pool& pool) { pthread_mutex_unlock(&pool.mutex); }

void my_mutex_lock(pthread_mutex_t* mutex) {
  if (pthread_mutex_lock(mutex) != 0) std::abort();
}

void my_mutex_unlock(pthread_mutex_t* mutex) {
  if (pthread_mutex_unlock(mutex) != 0) std::abort();
}

void await_waiter(pthread_mutex_t* mutex) {
  while (__atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) != 2) usleep(100);
  usleep(20'000);
}
