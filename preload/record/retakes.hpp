#pragma once

// The wait of a woken sleeper for its mutex, which glibc retakes inside the condition wait.
//
// Nothing shows when the sleeper gets that far. So a signal counts it as waiting from a moment
// later, and only the holds that end with the mutex marked as slept on are charged: the time for
// which a woken thread queues for a CPU while the mutex is free is no contention.

#include "preload/record/call.hpp"
#include "preload/record/gate.hpp"

namespace mutrace {

/// Of one mutex. All but `woken` is written only by the thread that holds the mutex.
struct Retakers {
  Waiters woken;
  /// What holds were charged with, and no retaker has counted as its wait yet.
  Ticks charged;
  /// The latest hold that a thread may have waited behind.
  Ticks hold_start;
  Ticks hold_end;
  /// That hold was charged, and so the time until the next one begins is waiting too.
  bool is_jammed;
};

/// For the holder of `mutex`, which is about to give it up and sleep at `condition`.
void prepare_retake(Call& mutex, std::uintptr_t condition);

/// For a signal or broadcast.
void note_woken(Gate& gate, bool wakes_all, Ticks at);

/// For a hold that is about to end. Returns the waiting that it is to blame for.
Ticks charge_for_retakers(Call& mutex, const Hold& hold, Ticks& end);

struct Retake {
  Ticks length;
  /// The part of the waiting that holds have been charged with already.
  Ticks charged;
};

/// The end of a condition wait, and how long it went on past its deadline if it timed out.
struct Return {
  Ticks slept_from;
  Ticks at;
  bool timed_out;
  Ticks overdue;
};

/// For a sleeper that has its mutex again.
Retake finish_retake(Gate& gate, const Return& back);

}  // namespace mutrace
