#pragma once

// Which library an address is in. Unlike dl_iterate_phdr and dladdr, this takes no lock. The caller
// must be using that address, which keeps the library loaded.

#include <link.h>

#include <cstdint>
#include <span>

namespace mutrace {

/// The program or one of its libraries.
struct Library {
  /// Null for the heap, stacks and generated code.
  const link_map* map;
  std::span<const std::uint8_t> memory;
  /// Its .eh_frame_hdr, or null.
  const std::uint8_t* unwind_index;

  [[nodiscard]] bool is_program() const { return map->l_name == nullptr || map->l_name[0] == '\0'; }
  [[nodiscard]] std::span<const ElfW(Phdr)> segments() const;
};

Library find_library(std::uintptr_t address);

/// The same without glibc's help, which came with 2.35.
Library search_loaders_list(std::uintptr_t address);

const link_map* library_at(const void* address);

/// False if neither way works with this glibc, and so no address is in any library.
bool can_find_libraries();

}  // namespace mutrace
