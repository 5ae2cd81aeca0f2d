#pragma once

// The uncontended path, inlined into the interposers. It applies to a lock with a valid stamp, at a
// call that this thread has made before, for a hold that is not to be timed. Unless it has to
// retry, it makes no call, reads no clock, and writes only the lock's own cache line and two of the
// thread's.

#include <cstdint>

#include "preload/record/acquire.hpp"
#include "preload/record/holds.hpp"
#include "preload/record/notes.hpp"
#include "preload/record/sampling.hpp"
#include "preload/record/thread.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"

namespace mutrace {

/// Also false after a fork, when the thread's pointers lead into the parent's arena.
[[gnu::always_inline]] inline bool quick_path_is_open() {
  return local.quick_epoch == recording.quick_epoch.load();
}

/// The path must be open.
[[gnu::always_inline]] inline bool quick_path_is_paused() {
  return recording.header->window.is_paused();
}

/// Where an acquisition will be recorded, found before the lock is taken. The path must be open,
/// and not paused.
class QuickAcquisition {
 public:
  [[gnu::always_inline]] bool prepare(const void* lock, Notes notes, Mode mode,
                                      std::uintptr_t return_address) {
    address_ = reinterpret_cast<std::uintptr_t>(lock);
    Ledger& ledger = *local.ledgers[0];
    site_ = ledger.site_table.find({notes.stamp->load().group_key(address_, local.quick_epoch) |
                                        std::uint64_t(mode) << Site::Key::kModeShift,
                                    return_address});
    hold_ = &home_slot(ledger, address_);
    return site_ != nullptr && !sample_is_due(*site_) && hold_->address.load() == 0;
  }

  [[gnu::always_inline]] void commit(Notes notes, Mode mode) {
    hold_->address.store(address_);
    signal_fence();
    hold_->beat = recording.header->beat.latest.load();
    hold_->site = site_->self;
    hold_->acquired_at = site_->call;
    notes.holder->store(site_->call);
    site_->acquisitions.increment();
    if (mode == Mode::exclusive) note_owner(*notes.stamp, *site_);
  }

  /// For a lock found taken at `start`, where holds are so brief that it is probably free by the
  /// time we have the stack. A wait that ends at this second try joins no waiters, is charged to
  /// the call that last acquired, and adds nothing to the critical section but a few stores.
  template <typename Try>
  [[gnu::always_inline]] bool retry(Notes notes, Ticks start, Try try_lock) {
    if (!site_->is_brief || site_->sample_level == 0 || trace::is_watching_waits()) return false;
    const Visit visit;
    if (!visit) return false;
    settle_wait(*visit);
    layout::Wait& wait = visit->wait;
    wait.stack = visit->stack(site_->key.return_address);
    wait.group.store(site_->key.group());
    wait.address = address_;
    wait.mode = Mode::exclusive;
    wait.start.store(start);
    wait.end.store(now());
    wait.blame = elapsed(start, wait.end.load());
    if (!try_lock()) return false;
    wait.holder = notes.holder->load();
    commit(notes, Mode::exclusive);
    wait.phase.release(layout::Wait::Phase::acquired);
    return true;
  }

 private:
  std::uintptr_t address_;
  Site* site_;
  Hold* hold_;
};

/// After the real unlock: settles a short wait that preceded the hold. Returns 0, for a tail call.
[[gnu::always_inline]] inline int after_quick_release() {
  if (local.ledgers[0]->wait.phase.load() == layout::Wait::Phase::none) [[likely]] {
    return 0;
  }
  return settle_own_wait();
}

/// Ends a hold that has nothing to record. The path must be open, and the lock without waiters.
[[gnu::always_inline]] inline bool release_quickly(const void* lock) {
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Hold& hold = home_slot(*local.ledgers[0], address);
  if (hold.address.load() != address || hold.beat != recording.header->beat.latest.load())
      [[unlikely]] {
    return false;
  }
  hold.address.store(0);
  return true;
}

/// Whether a call has nothing to record: recording is paused, and the thread has no hold of this
/// lock from before. The path must be open.
[[gnu::always_inline]] inline bool goes_unrecorded(const void* lock) {
  return quick_path_is_paused() &&
         !local.ledgers[0]->held.may_have(reinterpret_cast<std::uintptr_t>(lock));
}

/// Makes the real call for an acquisition that goes unrecorded.
template <typename Call>
[[gnu::always_inline]] inline int acquire_unrecorded(Notes notes, Call call) {
  const int result = call();
  if (result == 0) notes.forget_holder();
  return result;
}

}  // namespace mutrace
