#pragma once

// The program's part in finding out what a holder does: the stack of one that is running, which
// nothing outside can see, and which wakes ended a hold. The sampler does the rest.

#include "preload/record/call.hpp"

namespace mutrace {

/// Whether the thread holds or has claimed that lock. It may be another thread's ledger, whose
/// holds beyond their home slots are then only guessed at.
bool may_keep_out(Ledger& ledger, std::uintptr_t address);

/// Notes where the thread is, if another waits for it. Returns whether one does.
bool record_tick(const Visit& visit, Registers interrupted, Ticks length);

/// For a thread that wakes `sleepers`, which it has kept asleep since `start`.
void note_wake_by_holder(Ledger& ledger, Ref<Group> group, std::uint32_t sleepers, Ticks start,
                         Ticks end);

}  // namespace mutrace
