// The floor for any preload profiler: try first, and count in thread-local memory. It keeps nothing
// per lock, and takes no time and no stack. With BARE_WRAPPER_OUTPUT set, it writes
// "ACQUISITIONS CONTENDED" to that file at exit.

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

struct alignas(64) Counts {
  std::uint64_t acquisitions;
  std::uint64_t contended;
};

std::array<Counts, 4096> all_counts;
std::atomic<std::size_t> threads{0};
[[gnu::tls_model("initial-exec")]] thread_local Counts* own_counts = nullptr;

template <typename Lock>
struct Next {
  const char* name;
  int (*function)(Lock*) = nullptr;

  int operator()(Lock* lock) {
    if (function == nullptr) [[unlikely]] {
      function = reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name));
    }
    return function(lock);
  }
};

constinit Next<pthread_mutex_t> mutex_lock{"pthread_mutex_lock"};
constinit Next<pthread_mutex_t> mutex_trylock{"pthread_mutex_trylock"};
constinit Next<pthread_mutex_t> mutex_unlock{"pthread_mutex_unlock"};
constinit Next<pthread_rwlock_t> rdlock{"pthread_rwlock_rdlock"};
constinit Next<pthread_rwlock_t> tryrdlock{"pthread_rwlock_tryrdlock"};
constinit Next<pthread_rwlock_t> wrlock{"pthread_rwlock_wrlock"};
constinit Next<pthread_rwlock_t> trywrlock{"pthread_rwlock_trywrlock"};
constinit Next<pthread_rwlock_t> rwlock_unlock{"pthread_rwlock_unlock"};

template <typename Lock>
int acquire(Lock* lock, Next<Lock>& try_lock, Next<Lock>& block) {
  if (own_counts == nullptr) [[unlikely]] {
    own_counts = &all_counts[threads++ % all_counts.size()];
  }
  ++own_counts->acquisitions;
  const int result = try_lock(lock);
  if (result != EBUSY) return result;
  ++own_counts->contended;
  return block(lock);
}

[[gnu::destructor]] void write_counts() {
  const char* const path = std::getenv("BARE_WRAPPER_OUTPUT");
  std::FILE* const file = path != nullptr ? std::fopen(path, "we") : nullptr;
  if (file == nullptr) return;
  Counts sum{};
  for (const Counts& counts : all_counts) {
    sum.acquisitions += counts.acquisitions;
    sum.contended += counts.contended;
  }
  std::fprintf(file, "%lu %lu\n", sum.acquisitions, sum.contended);
  std::fclose(file);
}

}  // namespace

extern "C" {
int pthread_mutex_lock(pthread_mutex_t* lock) noexcept {
  return acquire(lock, mutex_trylock, mutex_lock);
}
int pthread_mutex_unlock(pthread_mutex_t* lock) noexcept { return mutex_unlock(lock); }
int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  return acquire(lock, tryrdlock, rdlock);
}
int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  return acquire(lock, trywrlock, wrlock);
}
int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept { return rwlock_unlock(lock); }
}
