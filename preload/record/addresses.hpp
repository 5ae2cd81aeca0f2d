#pragma once

// What is kept by address, for the objects that need it: those without spare bytes, locks that were
// waited for, and names given early.

#include <array>
#include <cstdint>

#include "preload/record/notes.hpp"
#include "preload/state/process.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {

struct Gate;
struct Retakers;

/// It serves each object that comes to lie there, and is written like the notes inside a lock.
struct alignas(layout::kCacheLine) AddressRecord {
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
  Shared<std::uint32_t> generation;

  Notes notes_for(Kind kind) {
    return {is_lock(kind) ? &stamp : &sleepers_stamp, &waiters, &holder, &turns};
  }
};

/// The best bits of a product are its highest, and the table goes by the lowest.
constexpr std::uint64_t hash_of_address(std::uintptr_t address) {
  return __builtin_bswap64(address * 0x9e37'79b9'7f4a'7c15);
}

/// No two addresses have the same hash.
inline bool any_record(const AddressRecord& /*record*/) { return true; }

inline Placed<AddressRecord> record_if_any(std::uintptr_t address) {
  return recording.addresses.find(hash_of_address(address), any_record);
}

/// Empty if memory has run out.
Placed<AddressRecord> record_at(std::uintptr_t address, Slab& slab);

/// The way in which one thread finds records. It remembers its latest, each in a single store, so a
/// signal handler may interrupt it.
class Records {
 public:
  [[gnu::always_inline]] [[nodiscard]] AddressRecord* recent(std::uintptr_t address) const {
    AddressRecord* const record = recent_[slot_of(address)];
    return record != nullptr && record->place.address() == address ? record : nullptr;
  }

  [[gnu::always_inline]] AddressRecord* if_any(std::uintptr_t address) {
    AddressRecord* const record = recent(address);
    return record != nullptr ? record : remember(address, record_if_any(address).pointer);
  }

  /// Makes it if need be. Null if memory has run out.
  [[gnu::always_inline]] AddressRecord* at(std::uintptr_t address, Slab& slab) {
    AddressRecord* const record = recent(address);
    return record != nullptr ? record : remember(address, record_at(address, slab).pointer);
  }

  /// The part of the record that `member` refers to, or null if it has none.
  template <typename T>
  T* part_if_any(std::uintptr_t address, Shared<Ref<T>> AddressRecord::*member) {
    const AddressRecord* const record = if_any(address);
    const Ref<T> part = record != nullptr ? (record->*member).acquire() : Ref<T>{};
    return part ? &arena[part] : nullptr;
  }

  /// The same, but makes it if need be. Empty if memory has run out.
  template <typename T>
  Placed<T> part_at(std::uintptr_t address, Shared<Ref<T>> AddressRecord::*member, Slab& slab) {
    AddressRecord* const record = at(address, slab);
    if (record == nullptr) return {};
    Shared<Ref<T>>& part = record->*member;
    if (!part.acquire()) part.replace_if({}, slab.make<T>().ref);
    return arena.place<T>(part.acquire().offset());
  }

 private:
  static std::size_t slot_of(std::uintptr_t address) {
    return static_cast<std::uint32_t>(address) * 0x13c6'ef37U >> 26;
  }
  AddressRecord* remember(std::uintptr_t address, AddressRecord* record) {
    if (record != nullptr) recent_[slot_of(address)] = record;
    return record;
  }

  std::array<AddressRecord*, 64> recent_{};
};

}  // namespace mutrace
