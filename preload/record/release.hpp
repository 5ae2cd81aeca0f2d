#pragma once

// The one path by which every kind of lock is released, whenever quick.hpp does not apply.

#include <cstdint>

#include "preload/record/notes.hpp"
#include "preload/record/thread.hpp"

namespace mutrace {

/// The record of one unlock. Its constructor runs inside the critical section, and only copies what
/// it needs: after the real unlock the lock's memory may be gone. The rest is done by finish().
class Release {
 public:
  Release(Lock lock, std::uintptr_t return_address);

  void finish();

 private:
  void end(Hold& hold, const Lock& lock);
  void end_unmatched(Lock& lock);

  Visit visit_;
  std::uintptr_t return_address_;
  bool has_ended_ = false;
  Hold hold_;
  Ticks end_{};
  std::uint64_t beat_ = 0;
  Ticks blame_{};
  std::uint32_t waiters_ = 0;
  layout::LockType type_{};
};

template <typename Unlock>
int release(const Lock& lock, std::uintptr_t return_address, Unlock unlock) {
  Release record(lock, return_address);
  const int result = unlock();
  record.finish();
  return result;
}

/// Before a destroy call: notes the misuse if the lock is held.
void check_destroy(Lock lock, std::uintptr_t return_address);

/// One of the threads that hold the lock, or zero. It may look at every thread's tables.
std::int32_t thread_holding(const Lock& lock);

/// For a thread that ends with locks held.
void end_all_holds(Ledger& ledger);

}  // namespace mutrace
