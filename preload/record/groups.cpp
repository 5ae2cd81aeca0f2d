#include "preload/record/groups.hpp"

#include <cstring>

#include "preload/arena/intern_table.hpp"
#include "preload/process/image.hpp"
#include "preload/record/glibc_locks.hpp"
#include "preload/trace/lttng.hpp"
#include "preload/trace/probes.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

using layout::Frame;

/// What is kept by address. Only addresses that need it have one: those of locks without spare
/// bytes, of locks that were waited for, and of names given early. It serves each lock that comes
/// to lie there, and is written like the notes inside a lock.
struct AddressRecord {
  Frame place;
  std::uint64_t hash;
  Shared<Stamp> stamp;
  Waiters waiters;
  Shared<StackRef> holder;
  Shared<Ref<layout::Text>> next_name;
  Shared<std::uint16_t> tenant;
};

struct KnownName {
  std::uint64_t hash;
  Ref<layout::Text> text;
};

constinit InternTable<Group> groups;
constinit InternTable<AddressRecord> addresses;
constinit InternTable<KnownName> names;

auto is_at(std::uintptr_t address) {
  return [address](const AddressRecord& record) { return record.place.address() == address; };
}

Placed<AddressRecord> record_if_any(std::uintptr_t address) {
  return addresses.find(scramble(address), is_at(address));
}

Frame place_of(std::uintptr_t address, Slab& slab) {
  const unwind::KnownModule* const module = unwind::module_at(address, slab);
  return Frame::of(module == nullptr ? 0 : module->number, address);
}

Placed<AddressRecord> record_at(std::uintptr_t address, Slab& slab) {
  return addresses.intern(scramble(address), slab, is_at(address), [&] {
    const auto record = slab.make<AddressRecord>();
    if (record) record->place = place_of(address, slab);
    return record;
  });
}

Notes notes_in(AddressRecord& record) { return {&record.stamp, &record.waiters, &record.holder}; }

bool find_existing_notes(Lock& lock) {
  if (lock.notes.stamp != nullptr) return true;
  const Placed<AddressRecord> record = record_if_any(lock.address);
  if (record) lock.notes = notes_in(*record.pointer);
  return static_cast<bool>(record);
}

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
  return groups.intern(key.hash(), slab, key, [&] {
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
                                : groups.find(key.hash(), key);
  return own ? own.ref : of_origin.ref;
}

/// Gives a lock its group. Several threads may find a lock new at once: one stamp wins.
Ref<Group> stamp_anew(Ledger& ledger, const Lock& lock, std::uintptr_t return_address,
                      bool initialized) {
  // Bytes inherited by fork or memcpy may count waiters that are not there. Nobody joins before the
  // stamp is valid, so a word read ahead of an invalid stamp is safe to clear.
  const std::uint64_t inherited_waiters = lock.notes.waiters->raw();
  Stamp seen = lock.notes.stamp->acquire();
  if (!initialized) {
    if (const Ref<Group> group = stamped_group(lock)) return group;
  }

  const Placed<AddressRecord> record = record_if_any(lock.address);
  const Ref<layout::Text> name = record ? record->next_name.load() : Ref<layout::Text>{};
  const Ref<Group> group = group_for(
      {ledger.stack(return_address), lock.type, initialized, {}, name}, lock.address, ledger.slab);
  const Stamp stamp = group ? Stamp::of(group, lock.address, local.epoch) : Stamp{};
  const bool is_inside = !record || lock.notes.stamp != &record->stamp;
  if (is_inside && inherited_waiters != 0) lock.notes.waiters->clear_if(inherited_waiters);
  if (initialized) {
    lock.notes.stamp->store(stamp);
  } else if (!lock.notes.stamp->replace(seen, stamp)) {
    return stamped_group(lock);
  }
  if (!group) return {};

  lock.notes.holder->store({});
  if (record) {
    record->tenant.add(1);
    record->next_name.store({});
  }
  ledger.tally({.group = group, .measure = Measure::births});
  if (trace::is_on(trace::Probe::lock_create) && !is_paused()) {
    trace::fire(trace::Probe::lock_create, lock,
                {.caller = return_address, .detail = initialized ? 1U : 0U});
  }
  return group;
}

Ref<Group> group_in(Stamp stamp, std::uintptr_t address) {
  const std::uint64_t key = stamp.group_key(address, local.epoch);
  const std::uint64_t offset = key * layout::kCacheLine;
  if (key == 0 || key >> Stamp::kGroupBits != 0 || !arena.contains(offset + sizeof(Group) - 1) ||
      !arena.contains(offset)) {
    return {};
  }
  const auto group = Ref<Group>::at(offset);
  return arena[group].self == group ? group : Ref<Group>{};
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
  while (!stamp.replace(seen, Stamp::of(group, address, local.epoch).owned_by(seen.owner()))) {
  }
  ledger.tally({.group = old, .measure = Measure::births}, ~std::uint64_t{0});
  ledger.tally({.group = group, .measure = Measure::births});
  return true;
}

Ref<layout::Text> intern_name(std::string_view name, Slab& slab) {
  std::uint64_t hash = 0;
  for (const char c : name) hash = hash * 131 + static_cast<unsigned char>(c);
  const auto matches = [&](const KnownName& known) { return arena.text(known.text) == name; };
  const auto known = names.intern(scramble(hash), slab, matches, [&] {
    const auto made = slab.make<KnownName>();
    if (made) made->text = arena.store_text(name);
    return made && made->text ? made : Placed<KnownName>{};
  });
  return known ? known->text : Ref<layout::Text>{};
}

}  // namespace

bool start_groups() { return groups.create() && addresses.create() && names.create(); }

Ref<Group> stamped_group(const Lock& lock) {
  const Ref<Group> group = group_in(lock.notes.stamp->acquire(), lock.address);
  return group && arena[group].type.primitive == lock.type.primitive ? group : Ref<Group>{};
}

bool find_notes_by_address(Ledger& ledger, Lock& lock) {
  const Placed<AddressRecord> record = record_at(lock.address, ledger.slab);
  if (record) lock.notes = notes_in(*record.pointer);
  return static_cast<bool>(record);
}

Ref<Group> identify(Ledger& ledger, Lock& lock, std::uintptr_t return_address) {
  if (trace::is_lttng_code(return_address)) return {};
  Ref<Group> group{};
  if (find_notes(ledger, lock)) {
    group = stamped_group(lock);
    if (!group) group = stamp_anew(ledger, lock, return_address, false);
  }
  if (!group) arena.header().losses.calls.fetch_add(1);
  return group;
}

void record_init(Lock lock, std::uintptr_t return_address) {
  if (skips_inits()) {
    if (lock.notes.stamp == nullptr) record_destroy(lock, return_address);
    return;
  }
  if (trace::is_lttng_code(return_address)) return;
  const Visit visit;
  if (!visit) return;
  if (is_paused()) ++local.inits_while_paused;
  if (!find_notes(*visit, lock) || !stamp_anew(*visit, lock, return_address, true)) {
    arena.header().losses.calls.fetch_add(1);
  }
  // A program may initialize a lock that it holds, as children of a fork do.
  if (Hold* const hold = visit->held.find(lock.address)) visit->held.remove(*hold);
}

void forget_holder(Lock lock) {
  if (find_existing_notes(lock)) lock.notes.forget_holder();
}

void record_destroy(Lock lock, std::uintptr_t return_address) {
  if (lock.notes.stamp != nullptr && lock.notes.stamp->load().bits == 0) return;
  const Visit visit;
  if (!visit || !find_existing_notes(lock)) return;
  if (const Ref<Group> group = stamped_group(lock)) {
    visit->tally({.group = group, .measure = Measure::deaths});
    if (trace::is_on(trace::Probe::lock_destroy) && !is_paused()) {
      trace::fire(trace::Probe::lock_destroy, lock, {.caller = return_address});
    }
    lock.notes.stamp->store({});
    lock.notes.holder->store({});
  }
}

void record_name(std::uintptr_t address, std::string_view name) {
  const Visit visit;
  if (!visit) return;
  const Ref<layout::Text> text = intern_name(name, visit->slab);
  if (!text) return;

  // The object may be smaller than a mutex, so look only where it is safe. A stamp that passes the
  // check for this address is one of ours.
  for (Shared<Stamp>* stamp :
       {glibc::notes_in(reinterpret_cast<pthread_mutex_t*>(address), 0).stamp,
        glibc::notes_in(reinterpret_cast<pthread_rwlock_t*>(address)).stamp}) {
    const auto at = reinterpret_cast<std::uintptr_t>(stamp);
    if (image.may_stamp && at % 8 == 0 && sys::is_readable(at) &&
        rename(*visit, *stamp, address, text)) {
      return;
    }
  }
  const Placed<AddressRecord> record = record_at(address, visit->slab);
  if (record && !rename(*visit, record->stamp, address, text)) record->next_name.store(text);
}

Tenant tenant_at(Ledger& ledger, std::uintptr_t address, bool may_add) {
  static_assert(offsetof(AddressRecord, place) == 0);
  const Placed<AddressRecord> record =
      may_add ? record_at(address, ledger.slab) : record_if_any(address);
  return record ? Tenant{{record.ref.granules}, record->tenant.load()} : Tenant{};
}

}  // namespace mutrace
