#pragma once

#include <cstdint>

#include "preload/state/process.hpp"

namespace mutrace {

/// A module that a stack or a lock has touched. Any thread may note one; see InternTable.
struct KnownModule : layout::Module {
  std::uint64_t hash;
  std::uintptr_t dynamic_section;
  Ref<layout::Text> loader_name;
  /// The code epoch in which it was last seen to be loaded.
  Shared<std::uint32_t> seen_in;
  bool is_recorder;
  /// The code that the kernel maps, which has no file and is called only by glibc.
  bool is_vdso;
};

/// The module at `address` now, or null for the heap, stacks and generated code. The caller must be
/// using that address, which keeps the module loaded. Async-signal-safe.
const KnownModule* module_at(std::uintptr_t address, Slab& slab);

/// `address` with the number of that module.
inline layout::Frame place_of(std::uintptr_t address, Slab& slab) {
  const KnownModule* const module = module_at(address, slab);
  return layout::Frame::of(module == nullptr ? 0 : module->number, address);
}

}  // namespace mutrace
