#include "preload/record/retakes.hpp"

#include <algorithm>

#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"

namespace mutrace {
namespace {

using Count = layout::Wakeups::Count;

/// About how long a thread takes to wake.
constexpr Ticks kWaking = Ticks::about_microseconds(50);
/// Less than this for each sleeper cannot be told from that.
constexpr Ticks kLeastRetake = Ticks::about_microseconds(10);

/// Returns whether the caller stands for one of the woken. A timeout leaves that to the others.
bool leave(Gate& gate, bool timed_out) {
  for (Count seen = gate.count.load();;) {
    const bool was_woken = seen.woken > 0 && (!timed_out || seen.woken >= seen.asleep);
    if (seen.asleep == 0) return false;
    if (gate.count.replace(seen, {seen.asleep - 1, seen.woken - (was_woken ? 1 : 0)}))
      return was_woken;
  }
}

}  // namespace

void prepare_retake(Call& mutex, std::uintptr_t condition) {
  const Ref<Group> group = mutex && !mutex.is_in_pause ? identify(mutex) : Ref<Group>{};
  if (!group) return;
  const Placed<Gate> gate = mutex->records.part_at(condition, &AddressRecord::gate, mutex->slab);
  if (!gate) return;
  if (gate->mutex.load() != mutex.lock.address || !gate->retakers.load()) {
    gate->retakers.release(
        mutex->records.part_at(mutex.lock.address, &AddressRecord::retakers, mutex->slab).ref);
    gate->mutex.store(mutex.lock.address);
  }
  if (gate->mutex_group.load() != group) gate->mutex_group.store(group);
  if (arena[group].has_retakers.load() == 0) arena[group].has_retakers.store(1);
}

void note_woken(Gate& gate, bool wakes_all, Ticks at) {
  const Ref<Retakers> retakers = gate.retakers.acquire();
  for (Count seen = gate.count.load(); retakers && seen.woken < seen.asleep;) {
    // They join first, since they may leave as soon as they are counted as woken.
    const std::uint32_t more = wakes_all ? seen.asleep - seen.woken : 1;
    arena[retakers].woken.join(at + kWaking, more);
    if (seen.woken == 0) gate.since.store(at + kWaking);
    if (gate.count.replace(seen, {seen.asleep, seen.woken + more})) return;
    arena[retakers].woken.withdraw(at + kWaking, more);
  }
}

Ticks charge_for_retakers(Call& mutex, const Hold& hold, Ticks& end) {
  Retakers* const retakers =
      mutex->records.part_if_any(mutex.lock.address, &AddressRecord::retakers);
  if (retakers == nullptr) return {};
  retakers->is_jammed = false;
  // A hold that was not timed began within a period of its beat, or else was brief.
  const bool has_start = hold.start || (hold.first_beat() != current_beat() &&
                                        Ticks::wrap(hold.first_beat()) > Ticks{});
  if (!has_start || !mutex.lock.occupancy().may_have_sleepers) return {};
  if (!end) end = now();
  retakers->hold_start = hold.start ? hold.start : Ticks::wrap(hold.first_beat());
  retakers->hold_end = end;
  if (retakers->woken.count() == 0) return {};

  Ticks blame{};
  retakers->woken.take(end, [&](Ticks owed, std::uint64_t count) {
    blame = std::min(owed, elapsed(retakers->hold_start, end) * count);
    if (blame < kLeastRetake * count) blame = {};
    return std::max(owed, Ticks{});
  });
  retakers->charged = retakers->charged + blame;
  retakers->is_jammed = static_cast<bool>(blame);
  return blame;
}

Retake finish_retake(Gate& gate, const Return& back) {
  const bool was_woken = leave(gate, back.timed_out);
  if (!gate.retakers.load()) return {};
  Retakers& retakers = arena[gate.retakers.load()];
  if (!was_woken) {
    const Ticks start =
        std::max({back.at - back.overdue + kWaking, retakers.hold_start, back.slept_from});
    if (!back.timed_out || retakers.hold_end - start < kLeastRetake) return {};
    return {elapsed(start, back.at), {}};
  }
  const std::uint32_t count = std::max(retakers.woken.count(), 1U);
  const Ticks since_release = retakers.woken.leave(back.at);
  const Ticks uncharged = retakers.is_jammed ? std::max(since_release, Ticks{}) : Ticks{};
  const Ticks all = retakers.charged + uncharged;
  const Ticks own = std::min(all / count, elapsed(back.slept_from, back.at));
  retakers.charged = count > 1 ? all - own : Ticks{};
  retakers.is_jammed = false;
  return {own, own - uncharged};
}

}  // namespace mutrace
