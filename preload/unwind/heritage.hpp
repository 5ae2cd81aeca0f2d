#pragma once

// A lock that was held at a fork still says where it was taken, but by a Ref into the parent's
// arena, which the child does not get. So the start of each stack is also noted in private memory.

#include <span>

#include "preload/unwind/stacks.hpp"

namespace mutrace {

/// For a recording that is about to begin.
void begin_heritage();

void bequeath_stack(StackRef stack, std::span<const layout::Frame> frames);

/// Empty if the parent had no room for it.
StackRef inherit_stack(StackRef parents, Slab& slab);

}  // namespace mutrace
