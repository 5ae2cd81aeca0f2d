#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "preload/record/holds.hpp"

namespace mutrace {

/// The nestings that one thread has recorded, and that may therefore go by the quick path: a set of
/// hashes. A signal handler may add to it in the middle of a has().
class KnownNestings {
 public:
  /// For a call at `site` that takes the lock at `address`.
  [[gnu::always_inline]] [[nodiscard]] std::uint64_t hash_of(const Hold& first,
                                                             std::uint64_t nested,
                                                             std::uintptr_t address,
                                                             const layout::Site& site) const {
    const std::uint64_t held =
        Holds::term_of(first.address.own(), first.site) * 0x4f1b'bcdd + nested;
    const std::uint64_t chain = held * 0x13c6'ef37 + Holds::term_of(address, site.self);
    return (site.has_many_nestings ? static_cast<std::uint32_t>(chain) : chain) * factor_;
  }

  /// What it finds, it moves to its home, since most keys are seldom wanted again.
  template <bool kAtHomeOnly = false>
  [[gnu::always_inline]] bool has(std::uint64_t hash) {
    const std::uint8_t shift = shift_;
    signal_fence();
    std::uint32_t* const keys = keys_;
    const std::uint64_t home = hash >> shift;
    if (keys[home] == hash >> 32) [[likely]] {
      return true;
    }
    for (std::uint64_t slot = home; !kAtHomeOnly && keys[slot] != 0;) {
      slot = (slot + 1) & (UINT64_MAX >> shift);
      if (keys[slot] != hash >> 32) continue;
      std::swap(keys[slot], keys[home]);
      return true;
    }
    return false;
  }

  /// Once it is full, all nestings count as known, and only those of timed holds are recorded.
  void add(std::uint64_t hash, Slab& slab) {
    if (++size_ * 4 > slots() && !grow(slab)) {
      clear();
      factor_ = 0;
      return;
    }
    insert(keys_, shift_, hash >> 32);
  }

  void clear() {
    if (size_ != 0 && keys_ != none.data()) std::fill_n(keys_, slots(), 0);
    size_ = 0;
    factor_ = kFactor;
  }

  /// How many a call may add that differ only in their instances.
  [[nodiscard]] std::uint64_t share_of_a_call() const { return size_ < 1024 ? 256 : 4; }

 private:
  static constexpr std::uint64_t kFactor = 0x9e37'79b9'7f4a'7c15;

  [[nodiscard]] std::uint64_t slots() const { return (UINT64_MAX >> shift_) + 1; }

  static void insert(std::uint32_t* keys, std::uint8_t shift, std::uint64_t key) {
    std::uint64_t slot = key << 32 >> shift;
    while (keys[slot] != 0) slot = (slot + 1) & (UINT64_MAX >> shift);
    keys[slot] = static_cast<std::uint32_t>(key);
  }

  bool grow(Slab& slab) {
    constexpr std::uint8_t kLargest = 64 - 14;
    const auto shift = std::min<std::uint8_t>(shift_ - 2, 64 - 6);
    if (shift < kLargest) return false;
    std::uint32_t* const keys = slab.make<std::uint32_t>(sizeof *keys << (64 - shift)).pointer;
    if (keys == nullptr) return false;
    std::for_each(keys_, keys_ + slots(), [&](std::uint32_t key) {
      if (key != 0) insert(keys, shift, key);
    });
    keys_ = keys;
    signal_fence();
    shift_ = shift;
    return true;
  }

  static constinit inline std::array<std::uint32_t, 2> none{};

  std::uint64_t factor_ = kFactor;
  std::uint32_t* keys_ = none.data();
  std::uint32_t size_ = 0;
  std::uint8_t shift_ = 63;
};

}  // namespace mutrace
