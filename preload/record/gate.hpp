#pragma once

#include "preload/record/addresses.hpp"
#include "preload/record/handovers.hpp"
#include "preload/record/left_holds.hpp"

namespace mutrace {

/// What the sleepers and wakers of one address leave for each other. Any thread writes it.
struct alignas(layout::kCacheLine) Gate : layout::Wakeups {
  layout::Crowd<2> sleepers;
  /// The sleep that no waker has been charged with yet.
  Waiters owed;
  /// Of the latest sleeper. A waker is blamed there.
  Shared<Ref<layout::Group>> group;

  /// For a futex: its latest sleeper expected the value of a mutex that is taken.
  Shared<std::uint8_t> is_like_mutex;

  /// The latest wake, and where its thread had slept before.
  Shared<Ticks> woken_at;
  Shared<StackRef> waker;
  Shared<StackRef> waker_slept_at;
  Shared<Ticks> waker_was_up_for;
  /// With a bit for each thread: its latest sleeper and waker.
  Shared<std::uint64_t> sleeper_bit;
  Shared<std::uint64_t> waker_bit;
  /// For a semaphore: that sleeper's call, and the threads whose wakes of sleepers in the same call
  /// have led up to that waker's.
  Shared<std::uintptr_t> sleeper_call;
  Shared<std::uint64_t> trail;
  Handovers handovers;

  /// For a condition variable: those of the mutex that its sleepers gave up.
  Shared<Ref<Retakers>> retakers;

  /// For a semaphore: the group of Kind::held_semaphore, from its first taker on, until a thread
  /// posts that had not taken it. That shows that it is no lock.
  Shared<Ref<layout::Group>> as_lock;
  Shared<std::uint8_t> is_no_lock;
};

/// For the record of an address where a new object lies now.
inline void renew(AddressRecord& record) {
  if (const Ref<Gate> gate = record.gate.acquire()) {
    arena[gate].as_lock.store({});
    arena[gate].is_no_lock.store(0);
  }
  record.generation.add(1);
  if (recording.header->left_holds.load()) forget_left_hold(record.place.address());
  record.next_name.store({});
}

}  // namespace mutrace
