#pragma once

#include <cstdint>
#include <vector>

#include "report/sampler/address_space.hpp"
#include "report/sampler/task.hpp"

namespace mutrace {

struct WalkedFrame {
  /// Inside the call.
  std::uint64_t address = 0;
  /// Null for generated code.
  AddressSpace::Module* module = nullptr;
};

/// The stack of a blocked thread, innermost frame first. If the thread has gone on meanwhile, the
/// result is nonsense, so the caller has to look again.
std::vector<WalkedFrame> walk_stack(AddressSpace& space, const Stance& stance, std::size_t most);

}  // namespace mutrace
