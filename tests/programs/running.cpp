// Holders that compute in functions which call nothing, so that only their own words are on the
// stack.

#include <linux/futex.h>

#include <mutex>

#include "tests/programs/work.hpp"

namespace {

std::mutex store_lock;
std::atomic<bool> is_over = false;

/// A tenth of a hold.
std::int64_t tenth = 0;

// The same loop at the same alignment runs at the same speed.
#define LEAF(name, tenths)                                                                 \
  [[gnu::noinline, gnu::aligned(64)]] void name() {                                        \
    for (std::int64_t left = tenth * (tenths); left > 0; --left) asm volatile("# " #name); \
  }
LEAF(parse, 6)
LEAF(render, 3)
LEAF(store, 1)
LEAF(prepare_outside, 2)
LEAF(log_briefly, 0)

using Step = void (*)();
[[gnu::always_inline]] inline Step opaque(Step step) {
  asm volatile("" : "+r"(step));
  return step;
}

FRAME void take_at_last(std::mutex& lock) {
  lock.lock();
  no_tail_call();
}
FRAME void take_with_a_buffer(std::mutex& lock) {
  std::array<char, 200> buffer;
  asm volatile("" : : "r"(buffer.data()) : "memory");
  take_at_last(lock);
  no_tail_call();
}

FRAME void logs_and_computes() {
  log_briefly();
  for (std::int64_t left = tenth * 10; left > 0; --left) asm volatile("");
}

/// The first argument is the length of a hold in microseconds.
void run(void (*hold)()) {
  tenth = steps_per_us() * number_argument(0) / 10;
  std::thread timer([] {
    for (int state = 0; state < 3; ++state) {
      while (is_kept_in(state)) pause_for(2ms);
    }
    is_over = true;
  });
  in_threads(4, [=] {
    while (!is_over) hold();
  });
  timer.join();
}

FRAME void hold_directly() {
  const std::lock_guard guard(store_lock);
  parse();
  render();
  store();
}

FRAME void hold_behind_wrappers() {
  take_with_a_buffer(store_lock);
  parse();
  render();
  store();
  store_lock.unlock();
}

FRAME void hold_with_pointers() {
  take_with_a_buffer(store_lock);
  opaque(parse)();
  opaque(render)();
  opaque(store)();
  store_lock.unlock();
}

FRAME void hold_with_a_helper() {
  const std::lock_guard guard(store_lock);
  logs_and_computes();
}

FRAME void hold_without_a_call() {
  prepare_outside();
  const std::lock_guard guard(store_lock);
  for (std::int64_t left = tenth * 10; left > 0; --left) asm volatile("");
}

/// As in Rust, only the slow paths are calls.
std::atomic<int> word;
FRAME void lock_contended() {
  while (word.exchange(2) != 0) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, nullptr);
}

[[gnu::always_inline]] inline void lock_word() {
  if (int free = 0; !word.compare_exchange_strong(free, 1)) lock_contended();
}
[[gnu::always_inline]] inline void unlock_word() {
  if (word.exchange(0) == 2) syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
  no_tail_call();
}

FRAME void hold_a_futex() {
  lock_word();
  parse();
  render();
  store();
  unlock_word();
}

FRAME void hold_a_futex_without_a_call() {
  prepare_outside();
  lock_word();
  for (std::int64_t left = tenth * 10; left > 0; --left) asm volatile("");
  unlock_word();
}

}  // namespace

SCENARIO(directly) { run(hold_directly); }
SCENARIO(behind_wrappers) { run(hold_behind_wrappers); }
SCENARIO(on_a_futex) { run(hold_a_futex); }
SCENARIO(with_pointers) { run(hold_with_pointers); }
SCENARIO(with_a_helper) { run(hold_with_a_helper); }
SCENARIO(without_a_call) { run(hold_without_a_call); }
SCENARIO(futex_without_a_call) { run(hold_a_futex_without_a_call); }

/// Two threads that take no lock share one CPU with the holder.
SCENARIO(without_a_cpu) {
  keep_to_one_cpu();
  std::thread hogs([] {
    in_threads(2, [] {
      while (!is_over) asm volatile("");
    });
  });
  run(hold_directly);
  hogs.join();
}
