#include "preload/record/left_holds.hpp"

#include <cerrno>

#include "preload/unwind/heritage.hpp"

namespace mutrace {
namespace {

using Event = layout::Ring::Event;

void add(Ledger& ledger, Event event) {
  // The kernel passes a robust one on.
  if ((arena[event.group].type.traits & layout::LockType::kRobust) != 0) return;
  Shared<Ref<layout::LeftHolds>>& all = arena.header().left_holds;
  if (!all.acquire()) all.replace_if({}, arena.make<layout::LeftHolds>().ref);
  // Only a lock with a record has its successor noticed.
  if (!all.acquire() || ledger.records.at(event.address, ledger.slab) == nullptr) return;
  layout::LeftHolds& left = arena[all.acquire()];
  event.traits |= Event::kHold | Event::kAbandoned;
  left.events[left.written.fetch_add(1) % left.events.size()] = event;
}

}  // namespace

void leave_hold(Ledger& ledger, const Hold& hold) {
  Event event = Event::of(hold, arena[hold.site].key, now(), {});
  event.tid = ledger.life.tid;
  add(ledger, event);
}

void note_if_held_at_fork(Call& call, Ref<Group> group, Stamp stamp, StackRef holder) {
  const LockView& lock = call.lock;
  if (lock.inspect == nullptr || lock.may_be_shared()) return;
  const Occupancy occupancy = lock.occupancy();
  const bool is_parents =
      static_cast<bool>(stamp.group_if_valid(lock.address, this_process.lineage.parents_epoch));
  // A thread of our own may have taken it since we looked, or by a call that we do not see.
  if (occupancy.is_free ||
      (occupancy.owner == 0 ? !is_parents
                            : sys::call(SYS_tgkill, recording.pid, occupancy.owner, 0) != -ESRCH))
    return;
  const bool has_readers = lock.type.kind == Kind::rwlock && occupancy.owner == 0;
  add(*call, {.start = arena.header().process.started.ticks,
              .address = lock.address,
              .group = group,
              .stack = is_parents ? inherit_stack(holder, call->slab) : StackRef{},
              .tid = occupancy.owner,
              .traits = static_cast<std::uint8_t>(Event::kInherited |
                                                  (has_readers ? Event::kShared : 0))});
}

void forget_left_hold(std::uintptr_t address) {
  const Ref<layout::LeftHolds> all = arena.header().left_holds.acquire();
  if (!all) return;
  for (Event& event : arena[all].events) {
    if (event.address == address) event.address = 0;
  }
}

}  // namespace mutrace
