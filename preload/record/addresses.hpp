#pragma once

// What is kept by address, for the objects that need it: those without spare bytes, locks that were
// waited for, and names given early.

#include <cstdint>

#include "preload/record/notes.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {

struct Gate;
struct Retakers;

/// It serves each object that comes to lie there, and is written like the notes inside a lock.
struct AddressRecord {
  layout::Frame place;
  std::uint64_t hash;
  Shared<Stamp> stamp;
  /// A lock of the program's own may begin with the semaphore that it sleeps on.
  Shared<Stamp> sleepers_stamp;
  Waiters waiters;
  Shared<StackRef> holder;
  Shared<std::uint32_t> turns;
  Shared<Ref<layout::Text>> next_name;
  Shared<Ref<Gate>> gate;
  Shared<Ref<Retakers>> retakers;
  /// Counts the locks that have lain here.
  Shared<std::uint16_t> generation;

  Notes notes_for(Kind kind) {
    return {is_lock(kind) ? &stamp : &sleepers_stamp, &waiters, &holder, &turns};
  }
};

Placed<AddressRecord> record_if_any(std::uintptr_t address);

/// Empty if memory has run out.
Placed<AddressRecord> record_at(std::uintptr_t address, Slab& slab);

/// The part of the record at `address` that `member` refers to, or null if it has none.
template <typename T>
T* part_if_any(std::uintptr_t address, Shared<Ref<T>> AddressRecord::*member) {
  const Placed<AddressRecord> record = record_if_any(address);
  const Ref<T> part = record ? (record.pointer->*member).acquire() : Ref<T>{};
  return part ? &arena[part] : nullptr;
}

/// The same, but makes it if need be. Empty if memory has run out.
template <typename T>
Placed<T> part_at(std::uintptr_t address, Shared<Ref<T>> AddressRecord::*member, Slab& slab) {
  const Placed<AddressRecord> record = record_at(address, slab);
  if (!record) return {};
  Shared<Ref<T>>& part = record.pointer->*member;
  if (!part.acquire()) part.replace_if({}, slab.make<T>().ref);
  return arena.place<T>(part.acquire().offset());
}

}  // namespace mutrace
