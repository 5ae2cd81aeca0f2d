#pragma once

// The one slow path by which every kind of lock is released.

#include <cstdint>

#include "preload/base/callback.hpp"
#include "preload/record/call.hpp"

namespace mutrace {

/// Calls `unlock` and returns its result. Before that, only what is needed is copied, since it is
/// inside the critical section; after it, the lock's memory may be gone.
int release(Call& call, Callback unlock);

/// For the mutex of a condition wait, which glibc has yet to unlock. So nothing is settled.
void release_for_sleep(Call& call);

/// Like release(), for a destroy call, which is a misuse if the lock is held.
int destroy(Call& call, Callback destroy_lock);

/// One of the threads that hold the lock, or zero. It may look at every thread's tables.
std::int32_t thread_holding(const LockView& lock);

/// For a thread that ends with locks held.
void end_all_holds(Ledger& ledger);

/// For a lock call that has given EOWNERDEAD.
void record_owners_death(Call& call);

}  // namespace mutrace
