// Scenarios with locks of the program's own, which sleep on semaphores.

#include <semaphore.h>

#include "preload/include/mutrace.h"
#include "tests/programs/scenario.hpp"

struct Gate {
  long tag;
  sem_t sleep;

  Gate() { sem_init(&sleep, 0, 1); }
  FRAME void pass() {
    if (sem_trywait(&sleep) != 0) {
      mutrace_wait_begin(this, MUTRACE_EXCLUSIVE);
      sem_wait(&sleep);
    }
    mutrace_acquired(this, MUTRACE_EXCLUSIVE);
  }
  void leave() {
    mutrace_releasing(this);
    sem_post(&sleep);
  }
};

Gate east_gate;
Gate west_gate;

struct {
  Gate guard;
  int visitors;
} museum;

SCENARIO(crossed_gates) {
  blocked_on(west_gate, [] {
    east_gate.pass();
    blocked_on(east_gate, [] {
      west_gate.pass();
      east_gate.pass();
    }).detach();
    west_gate.pass();
  }).detach();
  die_stuck();
}

SCENARIO(one_visitor_waits) {
  museum.guard.pass();
  std::thread visitor = blocked_on(museum, [] {
    const std::int64_t start = clock_ns();
    museum.guard.pass();
    tell("waited", clock_ns() - start);
    museum.guard.leave();
  });
  pause_for(200ms);
  museum.guard.leave();
  visitor.join();
}

/// The gate stays shut for long after its waiter has gone.
SCENARIO(waiter_ends) {
  east_gate.pass();
  const bool is_cancelled = arguments.at(0) == "cancelled";
  const std::int64_t start = clock_ns();
  std::thread waiter = blocked_on(east_gate, [=] {
    if (is_cancelled) east_gate.pass();
    mutrace_wait_begin(&east_gate, MUTRACE_EXCLUSIVE);
    pause_for(50ms);
  });
  if (is_cancelled) {
    pause_for(50ms);
    pthread_cancel(waiter.native_handle());
  }
  waiter.join();
  tell("at_most", clock_ns() - start);
  pause_for(300ms);
  east_gate.leave();
}
