// A library to load and unload. Its two builds differ in their names and the size of their frames.

#include <pthread.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <thread>

pthread_mutex_t PLUGIN_LOCK = PTHREAD_MUTEX_INITIALIZER;

[[gnu::noinline]] void PLUGIN_WORK(pthread_mutex_t* mutex) {
  std::array<volatile char, PLUGIN_FRAME> frame{};
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  frame[0] = 1;
}

/// A constructor that waits for a thread that locks, while the loader's lock is held.
[[gnu::constructor]] static void start() { std::thread(PLUGIN_WORK, &PLUGIN_LOCK).join(); }

extern "C" void plugin_entry(pthread_mutex_t* mutex) { PLUGIN_WORK(mutex); }

/// Keeps another thread waiting for its own lock.
extern "C" void plugin_holds(int milliseconds) {
  pthread_mutex_lock(&PLUGIN_LOCK);
  std::thread waiter(PLUGIN_WORK, &PLUGIN_LOCK);
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  pthread_mutex_unlock(&PLUGIN_LOCK);
  waiter.join();
}

extern "C" void plugin_unwinds() {
  std::once_flag once;
  try {
    std::call_once(once, [] { throw std::runtime_error("caught"); });
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
  }
  struct Witness {
    ~Witness() { std::puts("destroyed"); }
  };
  std::thread([] {
    const Witness witness;
    pthread_exit(nullptr);
  }).join();
}
