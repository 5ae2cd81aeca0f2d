#pragma once

// What we remember about one lock: 20 bytes, kept in bytes of the lock that glibc does not use.
// A thread that works on a lock has its cache line anyway, so neither counting nor blame adds a
// line for threads to fight over. And since std::mutex calls neither init nor destroy, notes that
// have been wiped are the only sign of a new lock at an old address.

#include <cstdint>

#include "preload/common/layout.hpp"

namespace mutrace {

/// A lock's group and last owner, under a check of its address and process: the bytes survive
/// memcpy and fork. Set by compare-and-swap; then only an exclusive holder changes the owner.
struct alignas(8) Stamp {
  static constexpr int kOwnerBits = 22;
  static constexpr int kGroupBits = 26;
  static constexpr std::uint64_t kOwnerMask = (std::uint64_t{1} << kOwnerBits) - 1;
  static_assert(layout::kLargestArena / layout::kCacheLine == std::uint64_t{1} << kGroupBits);

  std::uint64_t bits;

  static constexpr std::uint64_t check(std::uintptr_t address, std::uint64_t epoch) {
    return (address >> 3 ^ epoch) << (kOwnerBits + kGroupBits);
  }
  static constexpr Stamp of(layout::Ref<layout::Group> group, std::uintptr_t address,
                            std::uint64_t epoch) {
    return {check(address, epoch) | group.offset() / layout::kCacheLine << kOwnerBits};
  }
  /// A thread's serial as an owner. Never zero, which stands for none yet.
  static constexpr std::uint32_t owner_for(std::uint64_t serial) { return serial % kOwnerMask + 1; }

  /// The group as Site::Key has it. A failed check leaves high bits set, so it matches no key.
  [[nodiscard]] constexpr std::uint64_t group_key(std::uintptr_t address,
                                                  std::uint64_t epoch) const {
    return (bits ^ check(address, epoch)) >> kOwnerBits;
  }
  /// Empty if the check fails. Bytes that are not ours can pass it, so it is only good as a key.
  [[nodiscard]] constexpr layout::Ref<layout::Group> group_if_valid(std::uintptr_t address,
                                                                    std::uint64_t epoch) const {
    const std::uint64_t key = group_key(address, epoch);
    return layout::Ref<layout::Group>::at(key >> kGroupBits == 0 ? key * layout::kCacheLine : 0);
  }
  [[nodiscard]] constexpr std::uint32_t owner() const { return bits & kOwnerMask; }
  [[nodiscard]] constexpr Stamp owned_by(std::uint32_t owner) const {
    return {(bits & ~kOwnerMask) | owner};
  }
};

/// The waiting for one lock that no holder has been charged with yet. One word holds the number of
/// waiters and the sum of the times up to which each has been charged, so what is owed is that
/// number times now, less that sum. Any thread changes it, by one atomic operation each time.
class Waiters {
 public:
  /// Whether anyone waits, or has left something uncharged.
  [[nodiscard]] bool any() const { return word_.load() != 0; }
  [[nodiscard]] std::uint32_t count() const { return word_.load() & kCountMask; }

  void join(Ticks now, std::uint32_t count = 1) {
    word_.fetch_add(((now.bits() << kCountBits) + 1) * count);
  }

  /// Undoes a join that turned out to be no wait. With a later time, the rest stays owed.
  void withdraw(Ticks joined, std::uint32_t count = 1) {
    change([&](std::uint64_t word) {
      return (word & kCountMask) < count ? word
                                         : word - ((joined.bits() << kCountBits) + 1) * count;
    });
  }

  /// Charges the caller with what is owed: all of it, or `limit(owed, waiters)`.
  template <typename Limit>
  Ticks take(Ticks now, Limit limit) {
    Ticks taken{};
    change([&](std::uint64_t word) {
      taken = limit(owed(word, now), word & kCountMask);
      return word + (taken.bits() << kCountBits);
    });
    return taken;
  }
  Ticks take(Ticks now) {
    return take(now, [](Ticks owed, std::uint64_t) { return owed; });
  }

  /// A waiter leaves, and takes all that is owed but `keep`. The result is negative if a holder
  /// read the clock a little later than this waiter did.
  Ticks leave(Ticks now, Ticks keep = {}) {
    Ticks taken{};
    change([&](std::uint64_t word) {
      const std::uint64_t count = word & kCountMask;
      taken = count == 0 ? Ticks{} : owed(word, now) - keep;
      return count == 0 ? word : ((now * (count - 1) - keep).bits() << kCountBits) + count - 1;
    });
    return taken;
  }

  /// For bytes that came from another lock or process: see stamp_anew().
  [[nodiscard]] std::uint64_t raw() const { return word_.acquire(); }
  void clear_if(std::uint64_t raw) { word_.replace_if(raw, 0); }

 private:
  // The sum wraps in the 48 bits above the count. That is right until days of waiting are owed.
  static constexpr int kCountBits = 16;
  static constexpr std::uint64_t kCountMask = (1 << kCountBits) - 1;

  static Ticks owed(std::uint64_t word, Ticks now) {
    const std::uint64_t shifted =
        ((now * (word & kCountMask)).bits() << kCountBits) - (word & ~kCountMask);
    return {static_cast<std::int64_t>(shifted) >> kCountBits};
  }

  template <typename Change>
  void change(Change changed) {
    std::uint64_t word = word_.load();
    while (!word_.replace(word, changed(word))) {
    }
  }

  Shared<std::uint64_t> word_;
};

struct Notes {
  Shared<Stamp>* stamp;
  Waiters* waiters;
  /// Where the present or latest holder acquired the lock.
  Shared<layout::Ref<layout::Stack>>* holder;
  /// Odd while it is held. Only for a lock that has LockView::kShowsNothing.
  Shared<std::uint32_t>* turns = nullptr;

  /// For a hold that is not recorded. Waits for it must not be charged to the one before.
  void forget_holder() const {
    if (holder->load()) holder->store({});
  }
};

}  // namespace mutrace
