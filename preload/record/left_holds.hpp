#pragma once

// Holds that no thread is left to end: theirs has ended, or has stayed behind in the parent.

#include "preload/record/call.hpp"

namespace mutrace {

/// For a thread that is ending.
void leave_hold(Ledger& ledger, const Hold& hold);

/// For the first use of a lock in this process. Its notes had this stamp and holder.
void note_if_held_at_fork(Call& call, Ref<Group> group, Stamp stamp, StackRef holder);

/// Somebody has unlocked it all the same, or has made a new lock there.
void forget_left_hold(std::uintptr_t address);

}  // namespace mutrace
