#pragma once

// What lets the reporter tell that two processes use one lock.

#include <cstdint>

#include "preload/common/layout/ref.hpp"
#include "preload/common/scramble.hpp"
#include "preload/common/shared.hpp"
#include "preload/common/text.hpp"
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

  /// From a line of /proc/PID/maps.
  static SharedMemory of(std::string_view line) {
    const auto next = [&](char separator) { return number_in(take_until(line, separator), 16); };
    const std::uint64_t first = next('-');
    const std::uint64_t last = next(' ');
    const bool is_shared = take_until(line, ' ').ends_with('s');
    const std::uint64_t offset = next(' ');
    const std::uint64_t major = next(':');
    const std::uint64_t device = major << 20 | next(' ');
    const std::uint64_t inode = number_in(take_until(line, ' '));
    // A System V segment shows its id there, which may be some memory file's inode too.
    const std::uint64_t is_segment = line.find("/SYSV") != std::string_view::npos ? 1 : 0;
    const std::uint64_t file = scramble(scramble(device << 1 | is_segment) + inode);
    return {.start = first, .end = last, .key = is_shared ? file + offset : 0};
  }

  [[nodiscard]] bool has(std::uint64_t address) const { return address >= start && address < end; }
  [[nodiscard]] std::uint64_t key_of(std::uint64_t address) const {
    return key != 0 ? key + (address - start) : 0;
  }
};

}  // namespace mutrace::layout
