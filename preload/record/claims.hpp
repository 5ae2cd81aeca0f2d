#pragma once

// A thread's claims: what it has taken without a hold being recorded, such as a semaphore that it
// may post again, or an initializer that it runs. They tell a reader who keeps the others waiting.

#include <algorithm>
#include <cstdint>

#include "preload/unwind/stacks.hpp"

namespace mutrace {

using layout::Claim;

/// The latest on `address`, or null.
inline Claim* find_claim(layout::Thread& thread, std::uintptr_t address) {
  Claim* found = nullptr;
  for (Claim& claim : thread.claims) {
    if (claim.address.load() == address && (found == nullptr || claim.since > found->since))
      found = &claim;
  }
  return found;
}

/// Not every claim is ended, so the oldest gives way.
inline void add_claim(layout::Thread& thread, std::uintptr_t address, StackRef stack, Ticks since,
                      std::uintptr_t stack_pointer) {
  Claim& claim = *std::ranges::min_element(thread.claims, {}, [](const Claim& each) {
    return each.address.load() == 0 ? Ticks{} : each.since;
  });
  claim.address.store(0);
  claim.since = since;
  claim.stack = stack;
  claim.stack_pointer = thread.sampling.halve(stack_pointer);
  claim.address.release(address);
}

inline void end_claim(layout::Thread& thread, std::uintptr_t address) {
  if (Claim* const claim = find_claim(thread, address)) claim->address.release(0);
}

}  // namespace mutrace
