#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "preload/arena/arena.hpp"

namespace mutrace {

/// One thread's Sites or Sums, found by their 16-byte key. An open-addressed index points to the
/// records, which never move, and which the reporter reaches through their list instead.
///
/// Only the owning thread uses it. A signal handler may add to it in the middle of a find(): an
/// outgrown index stays valid, and the worst outcome is a miss.
template <typename T>
class TallyTable {
 public:
  using Key = typename T::Key;

  /// A key as two words, which stay in registers.
  struct Words {
    std::uint64_t first;
    std::uint64_t second;

    [[gnu::always_inline]] static Words of(const Key& key) {
      Words words;
      __builtin_memcpy(&words, &key, sizeof words);
      return words;
    }
  };

  [[gnu::always_inline]] [[nodiscard]] T* find(const Key& key) const {
    return find(Words::of(key));
  }
  [[gnu::always_inline]] [[nodiscard]] T* find(Words key) const {
    const std::uint64_t mask = mask_;
    signal_fence();
    T* const* const index = index_;
    for (std::uint64_t slot = hash(key);; ++slot) {
      T* const record = index[slot & mask];
      if (record == nullptr || has_key(*record, key)) [[likely]] {
        return record;
      }
    }
  }

  /// Looks in one slot only. That is where most are, as the index is never more than half full.
  [[gnu::always_inline]] [[nodiscard]] T* find_at_home(const Key& key) const {
    const std::uint64_t slot = hash(Words::of(key)) & mask_;
    signal_fence();
    T* const record = index_[slot];
    return record != nullptr && has_key(*record, Words::of(key)) ? record : nullptr;
  }

  /// Adds a zeroed record for a key that is not there, and publishes it on `list` once `prepare`
  /// has seen it. Null if memory has run out.
  template <typename Prepare>
  T* add(Key key, Shared<Ref<T>>& list, std::uint64_t starting_size, Slab& slab, Prepare prepare) {
    if (!make_room(starting_size, slab)) return nullptr;
    const Placed<T> record = slab.make<T>();
    if (!record) return nullptr;
    record->key = key;
    record->self = record.ref;
    record->next = list.load();
    prepare(*record.pointer);
    list.release(record.ref);
    insert(index_, mask_, record.pointer);
    ++size_;
    return record.pointer;
  }

  [[nodiscard]] std::uint64_t slots() const { return mask_ + 1; }

 private:
  [[gnu::always_inline]] static bool has_key(const T& record, Words key) {
    const Words own = Words::of(record.key);
    return own.first == key.first && own.second == key.second;
  }
  [[gnu::always_inline]] static std::uint64_t hash(Words key) {
    const auto [first, second] = key;
    // A site's key has all that matters in its low bits, and there each instruction counts.
    if constexpr (std::is_same_v<T, layout::Site>) return (first * 8 + second) * 0x4f1b'bcdd >> 16;
    return (first ^ std::rotl(second, 19)) * 0x9e37'79b9'7f4a'7c15 >> 36;
  }

  static void insert(T** index, std::uint64_t mask, T* record) {
    std::uint64_t slot = hash(Words::of(record->key));
    while (index[slot & mask] != nullptr) ++slot;
    index[slot & mask] = record;
  }

  bool make_room(std::uint64_t starting_size, Slab& slab) {
    if ((size_ + 1) * 2 <= slots()) return true;
    const std::uint64_t wanted = std::max(slots() * 2, affordable(starting_size));
    T** const index = slab.make<T*>(wanted * sizeof(void*)).pointer;
    if (index == nullptr) return false;
    std::for_each(index_, index_ + slots(), [&](T* record) {
      if (record != nullptr) insert(index, wanted - 1, record);
    });
    index_ = index;
    signal_fence();
    mask_ = wanted - 1;
    return true;
  }

  /// Large starting sizes may take an eighth of the arena, so that they never crowd out a figure.
  static std::uint64_t affordable(std::uint64_t size) {
    const std::uint64_t share = arena.header().capacity / 8;
    const std::uint64_t left = share - std::min(share, arena.header().used.load());
    return std::min(std::bit_ceil(std::min(size, share)), std::bit_floor(left / 4 / sizeof(void*)));
  }

  static constinit inline T* empty_index = nullptr;

  T** index_ = &empty_index;
  std::uint64_t mask_ = 0;
  std::uint64_t size_ = 0;
};

}  // namespace mutrace
