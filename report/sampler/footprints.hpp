#pragma once

#include <vector>

#include "report/sampler/glibc_locks.hpp"

namespace mutrace {

/// The places at which one thread has slept for a lock, by the return addresses on its stack.
///
/// The kernel tells nothing of a thread that has been woken and has no CPU yet, and on a busy
/// machine that is half of all waiting. But its next call will overwrite one of those addresses, so
/// while all are there, it has not left.
class Footprints {
 public:
  struct Place {
    SleptOn lock;
    layout::Ref<layout::Stack> stack{};
  };

  /// `frames` is the walk of a thread that was asleep at `stack_pointer` throughout.
  void add(AddressSpace& space, std::uint64_t stack_pointer, std::span<const WalkedFrame> frames,
           const Place& place);

  /// The place whose addresses are on the stack now.
  std::optional<Place> find(AddressSpace& space) const;

 private:
  struct Print {
    Place place;
    /// Where each lies, and its value. The innermost comes first.
    std::vector<std::pair<std::uint64_t, std::uint64_t>> return_addresses;
    /// Where glibc keeps the lock's address meanwhile, or 0. One place can take many locks.
    std::uint64_t lock_slot = 0;
  };

  std::vector<Print> prints_;
};

}  // namespace mutrace
