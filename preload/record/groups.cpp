#include "preload/record/groups.hpp"

#include <sched.h>

#include "preload/record/crossings.hpp"
#include "preload/record/gate.hpp"
#include "preload/trace/probes.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {

using layout::Frame;

struct KnownName {
  std::uint64_t hash;
  Ref<layout::Text> text;
};

namespace {

struct GroupKey {
  StackRef origin;
  layout::LockType type;
  bool initialized;
  Frame place;
  Ref<layout::Text> name;

  [[nodiscard]] std::uint64_t hash() const {
    return scramble((std::uint64_t{origin.granules} << 32 | std::bit_cast<std::uint32_t>(type)) +
                    (place.bits + name.granules) * 0x9e37'79b9'7f4a'7c15);
  }
  bool operator()(const Group& group) const {
    return group.origin == origin && group.type == type && group.place == place &&
           group.name == name;
  }
};

Placed<Group> intern_group(const GroupKey& key, Frame member, Ref<Group> parent, Slab& slab) {
  return recording.groups.intern(key.hash(), slab, key, [&] {
    const auto group = slab.make<Group>();
    if (!group) return group;
    group->self = group.ref;
    group->parent = parent;
    group->origin = key.origin;
    group->type = key.type;
    group->initialized = key.initialized ? 1 : 0;
    group->place = key.place;
    group->name = key.name;
    group->first_member = member;
    if (parent) arena[parent].static_members.fetch_add(1);
    return group;
  });
}

Ref<Group> group_for(GroupKey key, std::uintptr_t address, Slab& slab) {
  const Frame member = place_of(address, slab);
  const Placed<Group> of_origin = intern_group(key, member, {}, slab);
  if (!of_origin || member.module() == 0 || key.name) return of_origin.ref;

  key.place = member;
  const Placed<Group> own = of_origin->static_members.load() < layout::kMostStaticMembers
                                ? intern_group(key, member, of_origin.ref, slab)
                                : recording.groups.find(key.hash(), key);
  return own ? own.ref : of_origin.ref;
}

/// Gives a lock its group. Several threads may find a lock new at once: one stamp wins.
Ref<Group> stamp_anew(Call& call, bool initialized) {
  const LockView& lock = call.lock;
  // Bytes inherited by fork or memcpy may count waiters that are not there. Nobody joins before the
  // stamp is valid, so a word read ahead of an invalid stamp is safe to clear.
  const std::uint64_t inherited_waiters = lock.notes.waiters->raw();
  const StackRef inherited_holder = lock.notes.holder->load();
  Stamp seen = lock.notes.stamp->acquire();
  if (!initialized) {
    if (const Ref<Group> group = stamped_group(lock)) return group;
  }

  AddressRecord* const record = call->records.if_any(lock.address);
  const Ref<layout::Text> name = record != nullptr ? record->next_name.load() : Ref<layout::Text>{};
  const StackRef origin = call.stack();
  const Ref<Group> group =
      group_for({origin, lock.type, initialized, {}, name}, lock.address, call->slab);
  const Stamp stamp = group ? Stamp::of(group, lock.address, recording.epoch.load()) : Stamp{};
  const bool is_inside = record == nullptr || lock.notes.waiters != &record->waiters;
  if (is_inside && inherited_waiters != 0) lock.notes.waiters->clear_if(inherited_waiters);
  if (initialized) {
    lock.notes.stamp->store(stamp);
  } else if (!lock.notes.stamp->replace(seen, stamp)) {
    return stamped_group(lock);
  }
  if (!group) return {};

  if (is_lock(lock.type.kind)) lock.notes.holder->store({});
  if (record != nullptr) renew(*record);
  if (recording.pid != image.pid && !initialized && is_lock(lock.type.kind))
    note_if_held_at_fork(call, group, seen, inherited_holder);
  const Ticks address = Ticks::wrap(lock.address);
  Sum* const births = call->tally(group, measure::Births{}, 1, address, address);
  if (births != nullptr && !name && place_of(lock.address, call->slab).module() == 0)
    call->birthplace_for(origin) = {origin, lock.type, group, Ledger::page_of(lock.address),
                                    births};
  if (trace::is_on(trace::Probe::lock_create) && !call.is_in_pause) {
    trace::fire(trace::Probe::lock_create, lock.address, lock.type.kind,
                {.caller = call.caller, .detail = initialized ? 1U : 0U});
  }
  return group;
}

Ref<Group> group_in(Stamp stamp, std::uintptr_t address) {
  const Ref<Group> group = stamp.group_if_valid(address, recording.epoch.load());
  const bool is_ours = group && arena.contains(group.offset() + sizeof(Group) - 1) &&
                       arena.contains(group.offset()) && arena[group].self == group;
  return is_ours ? group : Ref<Group>{};
}

/// Moves a lock that has a group already. Its figures so far stay behind.
bool rename(Ledger& ledger, Shared<Stamp>& stamp, std::uintptr_t address, Ref<layout::Text> name) {
  Stamp seen = stamp.acquire();
  const Ref<Group> old = group_in(seen, address);
  if (!old) return false;
  const Group& was = arena[old];
  const Ref<Group> group =
      group_for({was.origin, was.type, was.initialized != 0, {}, name}, address, ledger.slab);
  if (!group) return true;
  while (!stamp.replace(seen,
                        Stamp::of(group, address, recording.epoch.load()).owned_by(seen.owner()))) {
  }
  ledger.tally(old, measure::Births{}, ~std::uint64_t{0}, Ticks::wrap(-address));
  ledger.tally(group, measure::Births{}, 1, Ticks::wrap(address), Ticks::wrap(address));
  return true;
}

Ref<layout::Text> intern_name(std::string_view name, Slab& slab) {
  std::uint64_t hash = 0;
  for (const char c : name) hash = hash * 131 + static_cast<unsigned char>(c);
  const auto matches = [&](const KnownName& known) { return arena.text(known.text) == name; };
  const auto known = recording.names.intern(scramble(hash), slab, matches, [&] {
    const auto made = slab.make<KnownName>();
    if (made) made->text = arena.store_text(name);
    return made && made->text ? made : Placed<KnownName>{};
  });
  return known ? known->text : Ref<layout::Text>{};
}

template <typename Measure>
void tally_member(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length) {
  static_assert(offsetof(AddressRecord, place) == 0);
  // Past this many, only a long time earns a lock an entry.
  constexpr std::uint32_t kMostMemberSums = 4096;
  constexpr Ticks kLong = Ticks::about_microseconds(2000);
  const bool may_add = ledger.member_sums < kMostMemberSums || length > kLong;
  const Placed<AddressRecord> record = may_add && std::is_same_v<Measure, measure::MemberWaits>
                                           ? record_at(address, ledger.slab)
                                           : record_if_any(address);
  if (!record) return;
  Measure member{};
  member.place = {record.ref.granules};
  member.generation = record->generation.load();
  if (ledger.sum_of(group, member) == nullptr) {
    if (!may_add) return;
    ++ledger.member_sums;
  }
  ledger.tally(group, member, 1, length);
}

}  // namespace

bool find_existing_notes(LockView& lock) {
  if (lock.notes.stamp != nullptr) return true;
  const Placed<AddressRecord> record = record_if_any(lock.address);
  if (record) lock.notes = record->notes_for(lock.type.kind);
  return static_cast<bool>(record);
}

[[gnu::flatten]] Ref<Group> stamped_group(const LockView& lock) {
  const Ref<Group> group = group_in(lock.notes.stamp->acquire(), lock.address);
  return group && arena[group].type.kind == lock.type.kind ? group : Ref<Group>{};
}

Ref<Group> identify(Call& call) {
  Ref<Group> group{};
  if (find_notes(call)) {
    group = stamped_group(call.lock);
    if (!group) group = stamp_anew(call, false);
  }
  if (!group) arena.header().losses.calls.fetch_add(1);
  if (call.lock.type.is_process_shared()) note_shared_memory(call.lock.address, call->slab);
  return group;
}

Site* find_or_add_site(Call& call, Mode mode) {
  const Ref<Group> group = identify(call);
  if (!group) return nullptr;
  if (image.tracks_real_time) note_scheduling(arena[group]);
  return call->site(group, mode, call.caller);
}

Site* find_site_by_stack(Call& call, StackRef stack) {
  const Ref<Group> group = group_for({stack, call.lock.type}, call.lock.address, call->slab);
  if (group) return call->site(group, Mode::exclusive, call.caller);
  arena.header().losses.calls.fetch_add(1);
  return nullptr;
}

Ref<Group> twin_of(Call& call, Ref<Group> group, Kind kind) {
  const Group& first = arena[group];
  return group_for(
      {first.origin, {kind, 0, first.type.traits}, first.initialized != 0, {}, first.name},
      call.lock.address, call->slab);
}

void record_init(Call& call) {
  if (!call) return;
  if (!find_notes(call) || !stamp_anew(call, true)) arena.header().losses.calls.fetch_add(1);
  // A program may initialize a lock that it holds, as children of a fork do.
  if (Hold* const hold = call->held.find(call.lock.address)) call->held.remove(*hold);
}

void forget_identity(Call& call) {
  LockView& lock = call.lock;
  const Ref<Group> group = find_existing_notes(lock) ? stamped_group(lock) : Ref<Group>{};
  if (!group) return;
  call->tally(group, measure::Deaths{});
  if (trace::is_on(trace::Probe::lock_destroy) && !call.is_in_pause) {
    trace::fire(trace::Probe::lock_destroy, lock.address, lock.type.kind, {.caller = call.caller});
  }
  lock.notes.stamp->store({});
  lock.notes.holder->store({});
}

void forget_holder(LockView& lock) {
  if (recording.epoch.load() != 0 && find_existing_notes(lock)) lock.notes.forget_holder();
}

void record_name(Call& call, std::string_view name, std::span<Shared<Stamp>* const> stamps) {
  const Ref<layout::Text> text = call ? intern_name(name, call->slab) : Ref<layout::Text>{};
  if (!text) return;
  // The object may be smaller than a mutex, so look only where it is safe. A stamp that passes the
  // check for this address is one of ours.
  const std::uintptr_t address = call.lock.address;
  for (Shared<Stamp>* const stamp : stamps) {
    const auto at = reinterpret_cast<std::uintptr_t>(stamp);
    if (image.may_stamp && at % 8 == 0 && sys::is_readable(at) &&
        rename(*call, *stamp, address, text))
      return;
  }
  const Placed<AddressRecord> record = record_at(address, call->slab);
  if (record && !rename(*call, record->stamp, address, text) &&
      !rename(*call, record->sleepers_stamp, address, text))
    record->next_name.store(text);
}

void record_member_wait(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length) {
  tally_member<measure::MemberWaits>(ledger, group, address, length);
}

void record_member_hold(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length) {
  if (arena[group].place.bits == 0)
    tally_member<measure::MemberHolds>(ledger, group, address, length);
}

void note_scheduling(Group& group) {
  const long policy = sys::call(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;
  const bool is_real_time = policy == SCHED_FIFO || policy == SCHED_RR;
  if (!is_real_time && !image.tracks_real_time) return;
  auto& used = is_real_time ? group.used_in_real_time : group.used_normally;
  if (used.load() == 0) used.store(1);
}

}  // namespace mutrace
