#include "preload/record/release.hpp"

#include <algorithm>
#include <utility>

#include "preload/record/call_timing.hpp"
#include "preload/record/crossings.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/left_holds.hpp"
#include "preload/record/retakes.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/probes.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

void record_misuse(Call& call, MisuseKind kind) {
  if (call.is_in_pause) return;
  if (const Ref<Group> group = identify(call)) {
    if (trace::is_on(trace::Probe::misuse)) {
      trace::fire(trace::Probe::misuse, call.lock.address, call.lock.type.kind,
                  {.holder = thread_holding(call.lock),
                   .caller = call.caller,
                   .detail = static_cast<std::uint32_t>(kind)});
    }
    call->tally(group, measure::Misuses{call.stack(), kind});
    note_first_lock();
    note_trouble();
  }
  if (image.traps) sys::call(SYS_tgkill, recording.pid, call.thread.tid, SIGTRAP);
}

/// A hold of another thread's, or of the code that a signal handler has interrupted.
class HoldElsewhere {
 public:
  HoldElsewhere() = default;
  explicit HoldElsewhere(std::uintptr_t address) {
    for_each_ledger([&](Ledger& ledger) {
      Hold* const near = ledger.hold_near_home(address);
      Hold* const slot = near != nullptr ? near : ledger.held.find_overflowed_from_outside(address);
      if (slot_ != nullptr || slot == nullptr || !slot->is_open()) return;
      slot_ = slot;
      is_at_home_ = slot == near;
    });
  }

  [[nodiscard]] Hold* get() const { return slot_; }

  /// Its owner will not touch a home slot until it acquires the lock again, which our real unlock
  /// has yet to allow. The second table it may rearrange at any time, so there we only leave a
  /// mark.
  void end(std::uint16_t mark) const { is_at_home_ ? clear(*slot_) : slot_->void_mark.store(mark); }

 private:
  Hold* slot_ = nullptr;
  bool is_at_home_ = false;
};

/// The hold that an unlock ends, if the calling thread has none. No misuse is noted unless it is
/// certain: the child of a fork unlocks what it never saw taken, and so does any program whose lock
/// call went unrecorded.
[[gnu::noinline]] HoldElsewhere find_unmatched_hold(Call& call) {
  const LockView& lock = call.lock;
  const Occupancy occupancy = lock.occupancy();
  if (occupancy.is_free) {
    record_misuse(call, MisuseKind::unlock_of_free);
    return {};
  }
  const std::uint32_t owner = stamped_group(lock) ? lock.notes.stamp->load().owner() : 0;
  if (occupancy.is_anothers(call.thread.tid) && owner != 0 && owner != call.thread.owner) {
    record_misuse(call, MisuseKind::unlock_by_other);
    if (!lock.has(LockView::kAnyoneMayUnlock)) return {};
  }
  // Which of several readers an unlock is meant for cannot be known. After a pause it is most
  // likely the caller, whose hold was not recorded, and another reader may just be coming in.
  if (occupancy.owner == 0 && occupancy.readers > 1) return {};
  const HoldElsewhere found(lock.address);
  const Hold* const hold = found.get();
  if (hold == nullptr || !hold->site) return {};
  const bool is_reader = arena[hold->site].key.mode() == Mode::shared;
  return is_reader && arena.header().window.has_ever_paused() ? HoldElsewhere() : found;
}

void end_without_unlock(Ledger& ledger, Hold& hold) {
  const std::uint64_t beat = current_beat();
  if (hold.site && hold.is_open() && is_worth_recording(hold, beat))
    record_hold(ledger, hold, now(), beat);
  ledger.held.remove(hold);
}

/// Shared memory can be mapped anew while its lock is held, and is then unlocked at another address
/// than it was locked at. The hold that has ended is one whose own address is gone, or is free now.
[[gnu::noinline]] void end_moved_holds(Call& call) {
  const LockView& lock = call.lock;
  for (Hold& hold : call->holds) {
    const std::uintptr_t address = hold.address.load();
    if (address == 0 || !hold.site || arena[arena[hold.site].key.group()].type != lock.type)
      continue;
    const Occupancy occupancy = !sys::is_readable(address & ~std::uintptr_t{7})
                                    ? Occupancy{.is_free = true}
                                : lock.inspect != nullptr ? lock.inspect(address)
                                                          : Occupancy{};
    if (occupancy.is_free || occupancy.is_anothers(call.thread.tid))
      end_without_unlock(*call, hold);
  }
}

/// Readers hold together, so each takes its share of the waiting that it overlapped, and the last
/// one out takes the rest. A brief reader beside a long one is then charged next to nothing.
Ticks take_readers_share(const LockView& lock, const Hold& hold, Ticks end) {
  const std::uint32_t readers = lock.occupancy().readers;
  return lock.notes.waiters->take(end, [&](Ticks owed, std::uint64_t waiters) {
    if (readers <= 1) return owed;
    const Ticks overlapped = hold.start ? elapsed(hold.start, end) * waiters : owed;
    return std::min(owed, overlapped) / readers;
  });
}

/// All that is taken from the lock and the hold before the real unlock.
struct EndedHold {
  Hold hold;
  Ticks end;
  std::uint64_t beat;
  Ticks blame;
  std::uint32_t waiters;
};

[[gnu::noinline]] void log_release(Call& call, const Hold& hold) {
  const Ticks start = hold.start ? hold.start : Ticks::wrap(hold.first_beat());
  auto event = layout::Ring::Event::of(hold, arena[hold.site].key, start, {});
  event.released_at = call.stack();
  event.end = now();
  log_crossing(*call, event);
}

/// False if the unlock ends no hold that we know of.
bool end_hold(Call& call, EndedHold& ended) {
  const LockView& lock = call.lock;
  Hold* own = call->held.find(lock.address);
  if (own != nullptr && !own->is_open()) call->held.remove(*std::exchange(own, nullptr));
  ended.end = own != nullptr && own->start && own->relocks == 0 ? now() : Ticks{};
  if (!find_notes(call)) return false;
  const HoldElsewhere elsewhere = own != nullptr ? HoldElsewhere() : find_unmatched_hold(call);
  Hold* const hold = own != nullptr ? own : elsewhere.get();
  if (hold == nullptr) {
    forget_left_hold(lock.address);
    return false;
  }
  if (hold->relocks > 0) {
    --hold->relocks;
    return false;
  }
  ended.hold = *hold;
  if (ended.hold.address.load() != lock.address) return false;  // Its owner has just moved it.
  ended.beat = current_beat();
  ended.blame = {};
  const bool has_waiters = lock.notes.waiters->any();
  if (!ended.end && (has_waiters || is_worth_recording(*hold, ended.beat))) ended.end = now();
  if (has_waiters) {
    ended.waiters = lock.notes.waiters->count();
    const bool shared = arena[hold->site].key.mode() == Mode::shared;
    ended.blame =
        shared ? take_readers_share(lock, *hold, ended.end) : lock.notes.waiters->take(ended.end);
    if (shared) lock.notes.holder->store(hold->acquired_at);
  }
  if (hold->site && arena[arena[hold->site].key.group()].has_retakers.load() != 0) {
    if (const Ticks blame = charge_for_retakers(call, *hold, ended.end)) {
      ended.blame = ended.blame + blame;
      ended.waiters = (has_waiters ? ended.waiters : 0) + 1;
    }
  }
  if (lock.has(LockView::kShowsNothing))
    lock.notes.turns->store((lock.notes.turns->load() | 1) + 1);
  // The next holder may be in another process, where we cannot see it.
  if (lock.type.is_process_shared()) {
    lock.notes.holder->store({});
    if (hold->site && lock.occupancy().may_have_sleepers) log_release(call, *hold);
  }
  if (own != nullptr) {
    call->held.remove(*own);
  } else {
    elsewhere.end(ended.hold.mark());
  }
  return static_cast<bool>(ended.hold.site);
}

void log_hold(Ledger& ledger, const EndedHold& ended, StackRef released_at) {
  const auto& [hold, end, beat, blame, waiters] = ended;
  // The mean arrival of the waiters will do until the reporter has found the first.
  const Ticks start =
      hold.start ? hold.start : end - std::max(blame, Ticks{}) / std::max(waiters, 1U);
  auto event = layout::Ring::Event::of(hold, arena[hold.site].key, start, end);
  event.released_at = released_at;
  // A waiter that timed out leaves a token amount, and this hold made it wait all the same.
  constexpr Ticks kEnough{std::int64_t{1} << 56};
  ledger.log_event(event, waiters > 0 ? blame : kEnough);
}

void record(Call& call, const EndedHold& ended) {
  const auto& [hold, end, beat, blame, waiters] = ended;
  const Ticks held = is_worth_recording(hold, beat) ? record_hold(*call, hold, end, beat) : Ticks{};
  if (!blame) return;

  const Site::Key site = arena[hold.site].key;
  const StackRef released_at = call.stack();
  call->tally_later(site.group(), measure::Blame{hold.acquired_at, released_at}, 1, blame);
  if (trace::keeps_timeline()) log_hold(*call, ended, released_at);
  if (trace::is_on(trace::Probe::contended_release) && waiters > 0) {
    trace::fire(trace::Probe::contended_release, call.lock.address, call.lock.type.kind,
                {site.mode(), blame, call.thread.tid, call.caller, waiters});
  }
  if (hold.nested_group && blame > Ticks{}) {
    // The holder's own waiting explains as much of the blame as it took of the hold.
    call->tally_later(site.group(), measure::NestedBlame{hold.nested_group}, 1,
                      part_of(blame, hold.nested_wait, std::max(hold.nested_wait, held)));
  }
}

}  // namespace

int release(Call& call, Callback unlock) {
  EndedHold ended;
  ended.end = {};
  const bool may_have_moved =
      call && call.lock.may_be_shared() && call->held.find(call.lock.address) == nullptr;
  const bool has_ended = call && end_hold(call, ended);
  const int result = unlock();
  if (!call) return result;
  if (has_ended) record(call, ended);
  if (call.lock.type.is_process_shared() && ended.end)
    note_shared_memory(call.lock.address, call->slab);
  if (has_ended && ended.hold.weight > 1) plan_timed_calls(*call, ended.end);
  if (may_have_moved && !has_ended && result == 0) end_moved_holds(call);
  settle(*call);
  return result;
}

void record_owners_death(Call& call) {
  if (const Ref<Group> group = call && !call.is_in_pause ? identify(call) : Ref<Group>{}) {
    call->tally(group, measure::Misuses{call.stack(), MisuseKind::owner_died});
    note_trouble();
  }
}

void release_for_sleep(Call& call) {
  if (EndedHold ended; call && end_hold(call, ended)) record(call, ended);
}

int destroy(Call& call, Callback destroy_lock) {
  // This runs for every destroy, so it asks the lock before it asks our tables.
  if (call && is_lock(call.lock.type.kind) && !call.lock.occupancy().is_free &&
      find_existing_notes(call.lock) && stamped_group(call.lock)) {
    Hold* const own = call->held.find(call.lock.address);
    if (own != nullptr || HoldElsewhere(call.lock.address).get() != nullptr) {
      record_misuse(call, MisuseKind::destroy_of_held);
    }
    // glibc refuses to destroy a held mutex, but programs free it all the same.
    if (own != nullptr) end_without_unlock(*call, *own);
  }
  const int result = destroy_lock();
  if (call && result == 0) forget_identity(call);
  return result;
}

std::int32_t thread_holding(const LockView& lock) {
  std::int32_t holder = lock.occupancy().owner;
  if (holder != 0) return holder;
  for_each_ledger([&](Ledger& ledger) {
    if (ledger.hold_near_home(lock.address) != nullptr) holder = ledger.life.tid;
  });
  return holder;
}

void end_all_holds(Ledger& ledger) {
  while (Hold* const hold = ledger.held.any()) {
    if (hold->site && hold->is_open()) leave_hold(ledger, *hold);
    end_without_unlock(ledger, *hold);
  }
  ledger.held.recount();
}

}  // namespace mutrace
