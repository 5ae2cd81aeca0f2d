#pragma once

#include <vector>

#include "report/probes/glibc_locks.hpp"

namespace mutrace {

/// The places at which threads have slept for a lock, by the return addresses on their stacks.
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

  /// Where each lies, and its value. The innermost comes first.
  using ReturnAddresses = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

  struct Print {
    Place place;
    ReturnAddresses return_addresses;
    /// Where glibc keeps the lock's address meanwhile, or 0. One place can take many locks.
    std::uint64_t lock_slot = 0;

    /// `frames` is the walk of a thread that was asleep at `stack_pointer` throughout. Empty if it
    /// could not be told from a call that did not wait.
    static std::optional<Print> of(AddressSpace& space, std::uint64_t stack_pointer,
                                   std::span<const WalkedFrame> frames, const Place& place);
  };

  /// Those that lie far from it are forgotten: a thread that runs fibers has many stacks.
  void add(Print print);
  void forget(const ReturnAddresses& return_addresses);

  /// The place whose addresses are on the stack now, `shift` above where they were.
  std::optional<Place> find(AddressSpace& space, std::uint64_t shift = 0) const;

 private:
  std::vector<Print> prints_;
};

/// Threads that run the same code leave the same prints, equally far below the tops of their
/// stacks. Among many, one is seldom caught asleep, so most of its waits are known only from the
/// others'.
class CommonFootprints {
 public:
  /// `top` is Task::stack_top() of the print's thread. Returns whether it was taken.
  bool add(Footprints::Print print, std::uint64_t top);
  std::optional<Footprints::Place> find(AddressSpace& space, Task& task) const;

 private:
  bool is_for_one_lock(const Footprints::Print& print, std::uint64_t top);

  struct Witness {
    /// Each is zero once another has been seen there.
    std::uint64_t top;
    std::uint64_t lock;
  };
  /// The first thread that has left each print whose lock is not on the stack.
  std::map<Footprints::ReturnAddresses, Witness> witnesses_;
  std::map<std::uint64_t, Footprints> by_depth_;
};

}  // namespace mutrace
