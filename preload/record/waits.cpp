#include "preload/record/waits.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "preload/record/crossings.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"
#include "preload/record/release.hpp"
#include "preload/record/wall_time.hpp"
#include "preload/trace/probes.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

using Phase = Wait::Phase;
using Role = Wait::Role;

Ledger::Awaited& awaited_in(Ledger& ledger, const Wait& wait) {
  return ledger.awaited[&wait - ledger.waits.data()];
}

std::uint8_t bit_of(const Ledger& ledger, const Wait& wait) {
  return 1U << (&wait - ledger.waits.data());
}

bool may_be_lock(const Group& group) { return group.type.kind >= Kind::futex; }

bool is_open_as(const Wait& wait, Role role) {
  return wait.phase.load() == Phase::waiting && wait.role.load() == role;
}

void fire(trace::Probe probe, const Wait& wait, const trace::Arguments& arguments) {
  trace::fire(probe, wait.address, arena[wait.group.load()].type.kind, arguments);
}

void fire_begin(Ledger& ledger, const Wait& wait, std::uintptr_t caller) {
  if (trace::is_on(trace::Probe::wait_begin) && is_known_lock(arena[wait.group.load()]))
    fire(trace::Probe::wait_begin, wait, {wait.mode, {}, awaited_in(ledger, wait).holder, caller});
}

void join_waiters(Ledger& ledger, Wait& wait, std::uintptr_t caller) {
  const Ledger::Awaited& awaited = awaited_in(ledger, wait);
  awaited.notes.waiters->join(wait.start.load());
  wait.holder = awaited.notes.holder->load();
  fire_begin(ledger, wait, caller);
}

void join_sleepers(Ledger& ledger, const Wait& wait, std::uintptr_t caller) {
  Group& group = arena[wait.group.load()];
  group.sleepers.join(wait.start.load());
  if (group.standing.load() == Standing::unknown &&
      (trace::keeps_timeline() || trace::is_watching_waits())) {
    arena.header().wants_standings.store(1);
  }
  fire_begin(ledger, wait, caller);
}

/// Announced waits need not end in the order in which they began. The oldest that is left counts
/// from here on.
void promote_nested_wait(Ledger& ledger, Ticks at, std::uintptr_t caller) {
  Wait* oldest = nullptr;
  for (Wait& wait : ledger.waits) {
    if (!is_open_as(wait, Role::nested)) continue;
    if (oldest == nullptr || wait.start.load() < oldest->start.load()) oldest = &wait;
  }
  if (oldest == nullptr) return;
  oldest->start.release(at);
  oldest->role.release(Role::contention);
  join_waiters(ledger, *oldest, caller);
}

void note_wait_in(std::span<Hold> holds, const Wait& wait) {
  for (Hold& hold : holds) {
    if (hold.address.load() == 0) continue;
    // A lock can be taken during an announced wait. A coarse beat is negative here.
    const Ticks taken = hold.start ? hold.start : Ticks::wrap(hold.first_beat());
    const Ticks length = elapsed(std::max(taken, wait.start.load()), wait.end.load());
    hold.make_detailed();
    if (length >= hold.nested_wait / 2) hold.nested_group = wait.group.load();
    hold.nested_wait = hold.nested_wait + length;
  }
}

/// Tells the thread's holds that it has waited during them, if that costs little beside the wait.
void note_wait_in_holds(Ledger& ledger, const Wait& wait, Ticks length) {
  constexpr Ticks kPerSlot{10};
  if (length <= kShortWait) return;
  note_wait_in(ledger.holds, wait);
  const std::span<Hold> more = ledger.held.overflow();
  if (length > kPerSlot * more.size()) note_wait_in(more, wait);
}

void add_to_sums(Ledger& ledger, Wait& wait) {
  const Ref<Group> group = wait.group.load();
  const Ticks end = wait.end.load();
  const Ticks length = elapsed(wait.start.load(), end);
  const measure::Waits measure = ledger.measure_of(wait, end);
  const bool is_contention = wait.role.load() == Role::contention;
  if (trace::keeps_timeline() && is_on_timeline(arena[group]))
    ledger.log_event(layout::Ring::Event::of(wait, end), length);

  wait.phase.release(Phase::settling);
  std::atomic_thread_fence(std::memory_order_release);
  if (!is_contention) add_sleep_to_series({wait.start.load(), end, group}, ledger.slab);
  ledger.tally(group, measure, 1, length, length);
  if (is_contention) {
    if (wait.blame) ledger.tally(group, measure::Blame{wait.holder}, 1, wait.blame);
    ledger.life.waited = ledger.life.waited + length;
    ++ledger.life.waits;
  }
  wait.phase.release(Phase::none);

  if ((is_contention || may_be_lock(arena[group])) && arena[group].place.bits == 0)
    record_member_wait(ledger, group, wait.address, length);
  // A real-time thread that waits so long may be the victim of a priority inversion.
  if (is_contention && length > Ticks::about_microseconds(1000)) note_scheduling(arena[group]);
}

}  // namespace

bool is_waiting_for_a_lock(const ThreadState& thread) {
  return std::ranges::any_of(thread.ledgers, [](const Ledger* ledger) {
    return ledger != nullptr && ledger->open_waits != 0 &&
           std::ranges::any_of(ledger->waits, &Wait::is_open_contention);
  });
}

Wait* open_wait_for(Ledger& ledger, std::uintptr_t address) {
  if (ledger.open_waits == 0) return nullptr;
  auto* const found = std::ranges::find_if(ledger.waits, [&](const Wait& wait) {
    return wait.phase.load() == Phase::waiting && wait.address == address;
  });
  return found != ledger.waits.end() ? found : nullptr;
}

Wait* open_wait(Call& call, Site::Key site, StackRef stack, Ticks start, bool has_deadline) {
  Ledger& ledger = *call;
  constexpr std::uint8_t kAll = (1U << layout::Thread::kWaitSlots) - 1;
  if (ledger.patience == 1 || (ledger.open_waits | ledger.ended_waits) == kAll) settle_now(ledger);
  if (ledger.open_waits == kAll) {
    arena.header().losses.figures.fetch_add(1);
    return nullptr;
  }
  ledger.refresh_name(start);
  const Role role = !is_lock(call.lock.type.kind)        ? Role::sleep
                    : is_waiting_for_a_lock(call.thread) ? Role::nested
                                                         : Role::contention;
  Wait& wait = ledger.waits[std::countr_one<std::uint8_t>(ledger.open_waits | ledger.ended_waits)];
  wait.start.release(start);
  wait.group.release(site.group());
  wait.role.release(role);
  wait.address = call.lock.address;
  wait.stack = stack;
  wait.holder = {};
  wait.blame = {};
  wait.mode = site.mode();
  wait.has_deadline = has_deadline ? 1 : 0;
  wait.is_late = 0;
  wait.wakeups = {};
  wait.phase.release(Phase::waiting);
  ledger.open_waits |= bit_of(ledger, wait);
  awaited_in(ledger, wait) = {call.lock.notes,
                              trace::is_watching_waits() ? thread_holding(call.lock) : 0};
  // Last, so that the lock's cache line comes to us once for this and for the real call.
  if (role == Role::contention) join_waiters(ledger, wait, call.caller);
  if (role == Role::sleep) join_sleepers(ledger, wait, call.caller);
  if (call.lock.type.is_process_shared()) note_shared_memory(wait.address, ledger.slab);
  // A lone thread that sleeps on a condition variable is only waiting for the time to pass.
  if (call.lock.type.kind != Kind::condition) note_trouble();
  return &wait;
}

void note_try(Ledger& ledger, const Wait& wait, std::uint64_t progress) {
  layout::Retrying& tries = ledger.retrying;
  const Ticks start = wait.start.load();
  if (tries.wait.address == wait.address && tries.wait.stack == wait.stack &&
      tries.progress == progress && tries.wait.end &&
      start - tries.wait.end < layout::Retrying::kLongestGap) {
    ++tries.timeouts;
    tries.wait.end = {};
  } else {
    tries = {layout::Ring::Event::of(wait, {}), 0, progress};
  }
}

void end_wait(Ledger& ledger, Wait& wait, Phase outcome, Ticks end, std::uintptr_t caller) {
  if (outcome == Phase::timed_out && wait.address == ledger.retrying.wait.address)
    ledger.retrying.wait.end = end;
  const Role role = wait.role.load();
  const Ledger::Awaited& awaited = awaited_in(ledger, wait);
  Group& group = arena[wait.group.load()];
  const Ticks length = outcome != Phase::none ? elapsed(wait.start.load(), end) : Ticks{};
  if (role == Role::nested) {
    outcome = Phase::none;
  } else if (role == Role::sleep) {
    if (const Ticks spell = group.sleepers.leave(end)) group.slept_wall.fetch_add(spell.bits());
  } else if (outcome == Phase::none) {
    awaited.notes.waiters->withdraw(wait.start.load());
  } else {
    // A waiter that gives up leaves one tick owing, so that the holder still takes its stack.
    wait.blame = awaited.notes.waiters->leave(end, {outcome == Phase::timed_out ? 1 : 0});
    wait.holder = awaited.notes.holder->load();
    log_wait(ledger, {wait.start.load(), end, wait.group.load()}, wait.is_late != 0);
  }
  wait.end.release(end);
  wait.phase.release(outcome);
  ledger.open_waits &= ~bit_of(ledger, wait);
  if (outcome != Phase::none) {
    if (group.type.is_process_shared()) {
      auto event = layout::Ring::Event::of(wait, end);
      if (awaited.has_outlived_owner) event.traits |= layout::Ring::Event::kAbandoned;
      log_crossing(ledger, event);
    }
    ledger.ended_waits |= bit_of(ledger, wait);
    ledger.put_off();
    // Beside a long wait, settling costs nothing. The timeline's trigger is waiting for it.
    if (length > Ticks::about_microseconds(500)) ledger.patience = 1;
  }
  if (role == Role::nested) return;

  ledger.retries.waited = ledger.retries.waited + length;
  if (role == Role::contention || may_be_lock(group)) note_wait_in_holds(ledger, wait, length);
  if (trace::is_on(trace::Probe::wait_end) && is_known_lock(group)) {
    fire(trace::Probe::wait_end, wait,
         {wait.mode, length, awaited.holder, caller, outcome == Phase::acquired ? 1U : 0U});
  }
  if (role == Role::contention && ledger.open_waits != 0) promote_nested_wait(ledger, end, caller);
}

void settle_now(Ledger& ledger) {
  ledger.patience = 0;
  for (; ledger.ended_waits != 0; ledger.ended_waits &= ledger.ended_waits - 1)
    add_to_sums(ledger, ledger.waits[std::countr_zero(ledger.ended_waits)]);
  ledger.add_up_journal();
  merge_wait_logs_if_due(ledger);
}

void abandon_waits(Ledger& ledger) {
  for (const Role role : {Role::nested, Role::sleep, Role::contention}) {
    for (Wait& wait : ledger.waits) {
      if (is_open_as(wait, role)) end_wait(ledger, wait, Phase::timed_out, now(), 0);
    }
  }
}

}  // namespace mutrace
