#include "preload/record/release.hpp"

#include <algorithm>

#include "preload/process/image.hpp"
#include "preload/process/launch.hpp"
#include "preload/record/glibc_locks.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/sampling.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

using glibc::Ownership;
using layout::Misuse;

void record_misuse(Ledger& ledger, Lock& lock, Misuse kind, std::uintptr_t return_address) {
  if (is_paused()) return;
  if (const Ref<Group> group = identify(ledger, lock, return_address)) {
    if (trace::is_on(trace::Probe::misuse)) {
      trace::fire(trace::Probe::misuse, lock,
                  {.holder = thread_holding(lock),
                   .caller = return_address,
                   .detail = static_cast<std::uint32_t>(kind)});
    }
    ledger.tally({group,
                  Measure::misuse,
                  {},
                  static_cast<std::uint16_t>(kind),
                  ledger.stack(return_address).granules,
                  0});
    note_first_lock();
    if (reporter_state() == ReporterState::not_needed_yet) launch_reporter();
  }
  if (image.traps) sys::call(SYS_tgkill, arena.header().process.pid, local.tid, SIGTRAP);
}

/// A hold of another thread's, or of the code that a signal handler has interrupted. Its owner will
/// not touch the slot until it acquires the lock again, which our real unlock has yet to allow.
Hold* find_hold_elsewhere(std::uintptr_t address) {
  Hold* found = nullptr;
  for_each_ledger([&](Ledger& ledger) {
    Hold& slot = home_slot(ledger, address);
    if (found == nullptr && slot.address.acquire() == address) found = &slot;
  });
  return found;
}

void end_without_unlock(Ledger& ledger, Hold& hold) {
  const std::uint64_t beat = current_beat();
  if (hold.site && is_worth_recording(hold, beat)) record_hold(ledger, hold, now(), beat);
  ledger.held.remove(hold);
}

/// Readers hold together, so each takes its share of the waiting that it overlapped, and the last
/// one out takes the rest. A brief reader beside a long one is then charged next to nothing.
Ticks take_readers_share(const Lock& lock, const Hold& hold, Ticks end) {
  const std::uint32_t readers = glibc::readers_of(lock);
  return lock.notes.waiters->take(end, [&](Ticks owed, std::uint64_t waiters) {
    if (readers <= 1) return owed;
    const Ticks overlapped = hold.start ? elapsed(hold.start, end) * waiters : owed;
    return std::min(owed, overlapped) / readers;
  });
}

}  // namespace

Release::Release(Lock lock, std::uintptr_t return_address) : return_address_(return_address) {
  if (!visit_) return;
  Hold* const hold = visit_->held.find(lock.address);
  if (hold != nullptr && hold->relocks > 0) {
    --hold->relocks;
    return;
  }
  if (hold == nullptr && is_paused() && glibc::ownership_of(lock, local.tid) != Ownership::other) {
    note_lock_in_pause();
    return;
  }
  if (hold != nullptr && hold->start) end_ = now();
  if (!find_notes(*visit_, lock)) return;
  if (hold == nullptr) {
    end_unmatched(lock);
    return;
  }
  end(*hold, lock);
  visit_->held.remove(*hold);
}

void Release::end(Hold& hold, const Lock& lock) {
  has_ended_ = true;
  hold_ = hold;
  type_ = lock.type;
  beat_ = current_beat();
  const bool has_waiters = lock.notes.waiters->any();
  if (!end_ && (has_waiters || is_worth_recording(hold, beat_))) end_ = now();
  if (has_waiters) {
    waiters_ = lock.notes.waiters->count();
    const bool shared = arena[hold.site].key.mode() == Mode::shared;
    blame_ = shared ? take_readers_share(lock, hold, end_) : lock.notes.waiters->take(end_);
    if (shared) lock.notes.holder->store(hold.acquired_at);
  }
  // The next holder may be in another process, where we cannot see it.
  if ((lock.type.traits & layout::LockType::kProcessShared) != 0) lock.notes.holder->store({});
}

/// No misuse unless it is certain. The child of a fork unlocks what it never saw taken, and so does
/// any program whose lock call went unrecorded.
void Release::end_unmatched(Lock& lock) {
  const Ownership ownership = glibc::ownership_of(lock, local.tid);
  if (ownership == Ownership::free) {
    record_misuse(*visit_, lock, Misuse::unlock_of_free, return_address_);
    return;
  }
  const std::uint32_t owner = stamped_group(lock) ? lock.notes.stamp->load().owner() : 0;
  const bool by_other = ownership != Ownership::caller && owner != 0 && owner != local.owner;
  const bool is_mutex = lock.type.primitive == layout::Primitive::mutex;
  if (by_other && ownership == Ownership::other) {
    record_misuse(*visit_, lock, Misuse::unlock_by_other, return_address_);
    // glibc lets another thread unlock only the two types that do not check.
    const bool is_refused = !is_mutex || lock.type.variety == PTHREAD_MUTEX_RECURSIVE ||
                            lock.type.variety == PTHREAD_MUTEX_ERRORCHECK ||
                            (lock.type.traits & ~layout::LockType::kProcessShared) != 0;
    if (is_refused) return;
  }
  // Which of several readers an unlock is meant for cannot be known. After a pause it is most
  // likely the caller, whose hold was not recorded, and another reader may be coming in at this
  // moment.
  const bool may_be_reader =
      lock.type.primitive == layout::Primitive::custom ||
      (lock.type.primitive == layout::Primitive::rwlock && ownership == Ownership::unknown);
  if (may_be_reader && (glibc::readers_of(lock) > 1 || arena.header().window.has_ever_paused()))
    return;
  if (Hold* const hold = find_hold_elsewhere(lock.address)) {
    if (hold->relocks > 0) {
      --hold->relocks;
      return;
    }
    end(*hold, lock);
    clear(*hold);
  }
}

void Release::finish() {
  if (!visit_) return;
  Ledger& ledger = *visit_;
  settle_wait(ledger);
  if (!has_ended_ || !hold_.site) return;
  const Ticks held =
      is_worth_recording(hold_, beat_) ? record_hold(ledger, hold_, end_, beat_) : Ticks{};
  if (!blame_) return;

  const Ref<Group> group = arena[hold_.site].key.group();
  const StackRef released_at = ledger.stack(return_address_);
  record_blame(ledger, group, hold_.acquired_at, released_at, blame_);
  if (image.keeps_timeline) trace::log_hold(ledger, hold_, end_, released_at, blame_, waiters_);
  if (trace::is_on(trace::Probe::contended_release) && waiters_ > 0) {
    trace::fire(trace::Probe::contended_release, {hold_.address.load(), type_, {}},
                {arena[hold_.site].key.mode(), blame_, local.tid, return_address_, waiters_});
  }
  if (hold_.nested_group && blame_ > Ticks{}) {
    // The holder's own waiting explains as much of the blame as it took of the hold.
    const Ticks length = std::max(hold_.nested_wait, held);
    const double share =
        static_cast<double>(hold_.nested_wait.count) / static_cast<double>(length.count);
    ledger.tally({group, Measure::nested_blame, {}, 0, hold_.nested_group.granules, 0}, 1,
                 {static_cast<std::int64_t>(share * static_cast<double>(blame_.count))});
  }
}

void check_destroy(Lock lock, std::uintptr_t return_address) {
  // This runs for every destroy, so it asks the lock before it asks our tables.
  if (glibc::ownership_of(lock, 0) == Ownership::free) return;
  const Visit visit;
  if (!visit || !find_notes(*visit, lock) || !stamped_group(lock)) return;
  Hold* const own = visit->held.find(lock.address);
  if (own == nullptr && find_hold_elsewhere(lock.address) == nullptr) return;
  record_misuse(*visit, lock, Misuse::destroy_of_held, return_address);
  // glibc refuses to destroy a held mutex, but programs free it all the same.
  if (own != nullptr) end_without_unlock(*visit, *own);
}

std::int32_t thread_holding(const Lock& lock) {
  std::int32_t holder = glibc::owner_of(lock);
  if (holder != 0) return holder;
  for_each_ledger([&](Ledger& ledger) {
    if (home_slot(ledger, lock.address).address.acquire() == lock.address) holder = ledger.life.tid;
  });
  return holder;
}

void end_all_holds(Ledger& ledger) {
  while (Hold* const hold = ledger.held.any()) end_without_unlock(ledger, *hold);
}

}  // namespace mutrace
