#pragma once

#include <array>
#include <cstdint>

#include "preload/arena/arena.hpp"
#include "preload/common/scramble.hpp"

namespace mutrace {

/// A set of arena records that all threads share, so that equal things get one Ref.
///
/// It is a trie over the records' `hash` member. An entry only ever goes from empty to a record to
/// a branch, each by one compare-and-swap that also publishes what it points to. So it grows
/// without locks or rehashing, a lookup writes nothing, and a signal handler may always use it.
template <typename T>
class InternTable {
 public:
  /// Starts empty, in the current arena.
  bool create() {
    root_ = arena.make<Root>().pointer;
    return root_ != nullptr;
  }

  template <typename Matches>
  [[nodiscard]] Placed<T> find(std::uint64_t hash, Matches matches) const {
    for (;; hash = next_hash(hash)) {
      const std::uint32_t entry = descend(hash).value;
      if (entry == 0) return {};
      const Placed<T> record = record_at(entry);
      if (record->hash != hash) return {};
      if (matches(*record.pointer)) return record;
    }
  }

  /// Returns the record that matches, adding the one from `make()` if there is none. Empty if
  /// memory has run out. A thread that loses a race wastes the record that it made.
  template <typename Matches, typename Make>
  Placed<T> intern(std::uint64_t hash, Slab& slab, Matches matches, Make make) {
    Placed<T> made{};
    for (;;) {
      const Position position = descend(hash);
      if (position.value == 0) {
        if (!made) made = make();
        if (!made) return {};
        made->hash = hash;
        if (position.entry->replace_if(0, made.ref.granules)) return made;
      } else if (const Placed<T> record = record_at(position.value); record->hash != hash) {
        if (!push_down(position, record->hash, slab)) return {};
      } else if (matches(*record.pointer)) {
        return record;
      } else {
        hash = next_hash(hash);
      }
    }
  }

 private:
  static constexpr int kRootBits = 8;
  static constexpr int kBranchBits = 4;
  static constexpr std::uint32_t kIsBranch = 1U << 31;

  using Entry = Shared<std::uint32_t>;
  struct alignas(layout::kCacheLine) Root : std::array<Entry, 1 << kRootBits> {};
  struct alignas(layout::kCacheLine) Branch : std::array<Entry, 1 << kBranchBits> {};

  struct Position {
    Entry* entry;
    std::uint32_t value;
    int bits_used;
  };

  static constexpr std::uint64_t next_hash(std::uint64_t hash) { return scramble(hash + 1); }
  static Placed<T> record_at(std::uint32_t entry) { return arena.place<T>(Ref<T>{entry}.offset()); }

  [[nodiscard]] Position descend(std::uint64_t hash) const {
    Entry* entry = &(*root_)[hash % root_->size()];
    for (int bits_used = kRootBits;; bits_used += kBranchBits) {
      const std::uint32_t value = entry->acquire();
      if ((value & kIsBranch) == 0) return {entry, value, bits_used};
      Branch& branch = arena[Ref<Branch>{value & ~kIsBranch}];
      entry = &branch[(hash >> bits_used) % branch.size()];
    }
  }

  static bool push_down(Position position, std::uint64_t resident_hash, Slab& slab) {
    const Placed<Branch> branch = slab.make<Branch>();
    if (!branch) return false;
    (*branch.pointer)[(resident_hash >> position.bits_used) % branch->size()].store(position.value);
    position.entry->replace_if(position.value, branch.ref.granules | kIsBranch);
    return true;
  }

  Root* root_ = nullptr;
};

}  // namespace mutrace
