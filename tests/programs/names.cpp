// Locks in all the places that the report must name. Built in several ways.

#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <fstream>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "tests/programs/scenario.hpp"

struct Guarded {
  long value = 0;
  std::mutex guard;
};

struct Padding {
  std::array<char, 24> bytes;
};

struct Derived : Padding, Guarded {};

namespace shop {
struct Registry {
  int size;
  std::array<Derived, 4> shards;
  pthread_rwlock_t grid[2][3];
} registry;
}  // namespace shop

namespace {
std::shared_mutex hidden;
}

static pthread_mutex_t twin = PTHREAD_MUTEX_INITIALIZER;
void lock_other_twin();

template <typename Key, typename Value>
struct Table {
  static inline std::mutex guard;
};

FRAME void with_local_static(int times) {
  static pthread_mutex_t local = PTHREAD_MUTEX_INITIALIZER;
  lock_times(local, times);
}

SCENARIO(statics) {
  const std::lock_guard shard(shop::registry.shards[2].guard);
  const std::shared_lock reading(hidden);
  const std::lock_guard table(Table<std::string, std::vector<std::string>>::guard);
  pthread_rwlock_rdlock(&shop::registry.grid[1][2]);
  pthread_rwlock_unlock(&shop::registry.grid[1][2]);
  with_local_static(4);
  lock_times(twin, 5);
  lock_other_twin();
}

[[gnu::always_inline]] inline void inlined_taker(pthread_mutex_t& mutex) {
  tell("inlined_line", __LINE__ + 1);
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
}

FRAME void outer_taker(pthread_mutex_t& mutex) {
  tell("outer_line", __LINE__ + 1);
  inlined_taker(mutex);
  no_tail_call();
}

SCENARIO(stack_of_a_wait) {
  pthread_mutex_lock(&twin);
  std::thread waiter = blocked_on(twin, [] { outer_taker(twin); });
  pause_for(20ms);
  pthread_mutex_unlock(&twin);
  waiter.join();
}

FRAME void os_mutex_init(pthread_mutex_t* mutex) {
  pthread_mutex_init(mutex, nullptr);
  no_tail_call();
}

FRAME void set_up(pthread_mutex_t* mutex) {
  os_mutex_init(mutex);
  no_tail_call();
}

FRAME void house_style(pthread_mutex_t* mutex) {
  pthread_mutex_init(mutex, nullptr);
  no_tail_call();
}

FRAME void open_cache() {
  pthread_mutex_t mutex;
  os_mutex_init(&mutex);
  lock_times(mutex, 1);
}

FRAME void open_log() {
  pthread_mutex_t mutex;
  set_up(&mutex);
  lock_times(mutex, 2);
}

FRAME void open_queue() {
  pthread_mutex_t mutex;
  set_up(&mutex);
  lock_times(mutex, 3);
}

FRAME void open_pool() {
  pthread_mutex_t mutex;
  house_style(&mutex);
  lock_times(mutex, 4);
}

SCENARIO(wrappers) {
  open_cache();
  open_log();
  open_queue();
  open_pool();
}

SCENARIO(replaced_while_running) {
  stack_of_a_wait();
  std::rename(arguments.at(0).c_str(), arguments.at(1).c_str());
}

/// Uses ./lib/plugin.so, and makes its path mean ./decoy/lib/plugin.so or nothing.
SCENARIO(library) {
  const std::string& way = arguments.at(0);
  std::string file = "./lib/plugin.so";
  if (way == "memfd") {
    const std::string copy = "/proc/self/fd/" + std::to_string(memfd_create("plugin", 0));
    std::ofstream(copy) << std::ifstream(file).rdbuf();
    file = copy;
  }
  void* const library = dlopen(file.c_str(), RTLD_NOW);
  if (library == nullptr || (way == "chdir" && chdir("decoy") != 0)) std::abort();
  if (way == "replace") std::rename("decoy/lib/plugin.so", file.c_str());
  if (way == "delete") std::remove(file.c_str());
  reinterpret_cast<int (*)()>(dlsym(library, "entry"))();
}
