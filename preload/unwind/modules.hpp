#pragma once

#include <cstdint>

#include "preload/arena/arena.hpp"

namespace mutrace::unwind {

/// A module that a stack or a lock has touched. Any thread may note one; see InternTable.
struct KnownModule : layout::Module {
  std::uint64_t hash;
  std::uintptr_t dynamic_section;
  Ref<layout::Text> loader_name;
  /// The code epoch in which it was last seen to be loaded.
  Shared<std::uint32_t> seen_in;
  bool is_recorder;
};

/// Changes around each dlclose. Whatever was learned about an address in an earlier epoch must be
/// checked again, since another library may lie there now.
extern constinit Shared<std::uint32_t> code_epoch;

bool start_modules();

/// The module at `address` now, or null for the heap, stacks and generated code. The caller must be
/// using that address, which keeps the module loaded. Async-signal-safe.
const KnownModule* module_at(std::uintptr_t address, Slab& slab);

}  // namespace mutrace::unwind
