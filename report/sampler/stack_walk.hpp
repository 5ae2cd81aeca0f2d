#pragma once

#include <cstdint>
#include <vector>

#include "report/sampler/address_space.hpp"
#include "report/sampler/task.hpp"

namespace mutrace {

inline constexpr std::size_t kWord = sizeof(std::uint64_t);

struct WalkedFrame {
  /// Inside the call.
  std::uint64_t address = 0;
  /// Null for generated code.
  AddressSpace::Module* module = nullptr;
  /// Where on the stack the return to it lies. Zero for the innermost.
  std::uint64_t slot = 0;
};

/// Where a walk begins.
struct Standpoint {
  std::uint64_t next_instruction = 0;
  std::uint64_t stack_pointer = 0;
  std::optional<std::uint64_t> frame_pointer;
  /// A copy of the stack from there on. What lies beyond it is read from the process.
  std::span<const std::uint64_t> words;

  /// An instruction that has faulted is still to be done.
  static Standpoint of(const Stance& stance) {
    return {stance.instruction + (stance.number < 0 ? 1 : 0), stance.stack_pointer};
  }
};

/// The innermost frame comes first. If the thread has gone on meanwhile, the result is nonsense, so
/// the caller has to look again.
std::vector<WalkedFrame> walk_stack(AddressSpace& space, const Standpoint& start, std::size_t most);

}  // namespace mutrace
