#pragma once

// What ends the main thread's nap: a wake on one futex, or else layout::kDoorbell.

#include <chrono>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/base/descriptor.hpp"

namespace mutrace {

/// For the main thread, before the others.
void hang_doorbell();

/// A signal since the previous nap ends it too. `word` may be null.
void nap(std::chrono::nanoseconds length, const Shared<layout::Handshake::Stage>* word);

/// When it has something to read.
void ring_for(const Descriptor& socket);

/// When one of these processes ends, unless an earlier call is still waiting for that.
void ring_at_end_of(const std::vector<int>& pidfds);

}  // namespace mutrace
