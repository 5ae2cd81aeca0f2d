#pragma once

// What lets the reporter tell that two processes use one lock.

#include <cstdint>

#include "preload/common/layout/ref.hpp"
#include "preload/common/shared.hpp"
#include "preload/common/ticks.hpp"

namespace mutrace::layout {

/// A mapping in which the program has used a process-shared object. The latest in the list that has
/// an address is the one that is there.
struct SharedMemory {
  static constexpr std::uint32_t kMost = 1024;

  Ref<SharedMemory> next;
  std::uint64_t start;
  std::uint64_t end;
  /// Stands for its first byte, in each process that maps that. Zero if the memory is private.
  std::uint64_t key;
  Ticks found;
  Shared<Ticks> confirmed;

  [[nodiscard]] bool has(std::uint64_t address) const { return address >= start && address < end; }
  [[nodiscard]] std::uint64_t key_of(std::uint64_t address) const {
    return key != 0 ? key + (address - start) : 0;
  }
};

}  // namespace mutrace::layout
