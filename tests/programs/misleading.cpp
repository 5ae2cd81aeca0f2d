// Code that invites wrong names. The tests build it in many ways, so it includes little, and they
// find its lines by their comments.

#include "tests/programs/misleading.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <mutex>

#define APART [[gnu::noinline]]
#define TIMES_8(code) code code code code code code code code

volatile int sink;

/// If the linker drops it, its lines stay behind at the addresses of all that follows.
void unused() { TIMES_8(TIMES_8(TIMES_8(TIMES_8(sink = 1;)))) }

pthread_t other;
void start(void (*work)()) {
  const auto run = [](void* function) -> void* {
    reinterpret_cast<void (*)()>(function)();
    return nullptr;
  };
  pthread_create(&other, nullptr, run, reinterpret_cast<void*>(work));
}
void finish() { pthread_join(other, nullptr); }

/// Makes another thread do `work`, and wait in it for the mutex, which the caller holds.
void make_wait(pthread_mutex_t* mutex, void (*work)()) {
  if (work == nullptr) return;
  start(work);
  await_waiter(mutex);
}

namespace store {
struct Bin {
  long weight;
  std::mutex guard;
};
struct Aisle {
  int number;
  Bin bins[4];  // NOLINT(modernize-avoid-c-arrays)
} aisle;

APART inline void refill(Bin& bin, void (*work)()) {
  const std::lock_guard<std::mutex> held(bin.guard);  // refill
  make_wait(bin.guard.native_handle(), work);
}
}  // namespace store

APART void in_a_static() {
  store::refill(store::aisle.bins[2],
                [] { store::refill(store::aisle.bins[2], nullptr); });  // caller
  finish();
}

struct Inbox {
  APART void drain(void (*work)());
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};
struct Outbox {
  APART void flush(void (*work)());
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
};
void Inbox::drain(void (*work)()) {
  pthread_mutex_lock(&mutex);  // drain
  make_wait(&mutex, work);
  sink = pthread_mutex_unlock(&mutex);
}
void Outbox::flush(void (*work)()) {
  pthread_mutex_lock(&mutex);  // flush
  make_wait(&mutex, work);
  sink = pthread_mutex_unlock(&mutex);
}
Inbox inbox;
Outbox outbox;

APART void in_twins() {
  inbox.drain([] { inbox.drain(nullptr); });
  finish();
  outbox.flush([] { outbox.flush(nullptr); });
  finish();
}

APART void by_a_pointer() {
  static void (Outbox::*const volatile method)(void (*)()) = &Outbox::flush;
  (outbox.*method)([] { (outbox.*method)(nullptr); });
  finish();
}

Pool* pool;
APART void in_tail_calls() {
  pool = new Pool;
  check_out(*pool);  // checks_out
  make_wait(&pool->mutex, [] {
    check_out(*pool);
    check_in(*pool);
    sink = 0;
  });
  check_in(*pool);
  finish();
}

struct Shard {
  APART void put(void (*work)()) {
    const std::lock_guard<std::mutex> held(guard);  // put
    make_wait(guard.native_handle(), work);
  }
  APART void get() {
    const std::lock_guard<std::mutex> held(guard);
    sink = 2;
  }
  std::mutex guard;
  long entries = 0;
};
Shard* shards;
APART void in_shards() {
  shards = new Shard[8];
  for (int i = 0; i < 8; ++i) i % 2 == 0 ? shards[i].get() : shards[i].put(nullptr);
  shards[5].put([] { shards[5].get(); });
  finish();
  shards[2].put([] { shards[2].get(); });
  finish();
}
APART void in_an_array_of_its_own(int hot) {
  shards = new Shard[8];
  for (int i = 0; i < 8; ++i) shards[i].get();
  shards += hot;
  shards->put([] { shards->get(); });
  finish();
}

struct Queue {
  APART Queue() {
    sink = pthread_mutex_init(&mutex, nullptr);  // queue_init
  }
  APART void push(void (*work)()) {
    my_mutex_lock(&mutex);  // push
    make_wait(&mutex, work);
    my_mutex_unlock(&mutex);
    sink = 3;
  }
  pthread_mutex_t mutex{};
};
Queue* queue;
APART void use_queue() {
  queue->push([] { queue->push(nullptr); });
  finish();
}
APART void open_input() {
  queue = new Queue;
  use_queue();
}
APART void open_output() {
  queue = new Queue;
  use_queue();
}

/// Only its name says that this is a lock.
struct Latch {
  APART void lock() {
    while (__atomic_exchange_n(&word, 7, __ATOMIC_ACQUIRE) != 0)
      syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 7, nullptr);
  }
  APART void unlock() {
    __atomic_store_n(&word, 0, __ATOMIC_RELEASE);
    sink = static_cast<int>(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1));
  }
  int word = 0;
} page_latch;
APART void in_a_futex() {
  page_latch.lock();
  start([] {
    sink = 4;
    page_latch.lock();  // latch
    page_latch.unlock();
  });
  while (sink != 4) usleep(100);
  usleep(200'000);
  page_latch.unlock();
  finish();
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const auto is = [&](const char* name) { return std::strcmp(argv[i], name) == 0; };
    if (is("static")) in_a_static();
    if (is("twins")) in_twins();
    if (is("pointer")) by_a_pointer();
    if (is("tail")) in_tail_calls();
    if (is("shards")) in_shards();
    if (is("arrays")) {
      in_an_array_of_its_own(3);
      in_an_array_of_its_own(6);
    }
    if (is("futex")) in_a_futex();
    if (!is("queues")) continue;
    open_input();
    open_output();
  }
}
