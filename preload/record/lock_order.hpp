#pragma once

// Which locks were taken inside which, so that the reporter can find cycles. The quick path only
// asks whether the thread has met a nesting before. A new one is recorded for all threads, with its
// instances, until a call has had too many of those. From then on, timed holds are a sample of
// them.

#include "preload/record/call.hpp"

namespace mutrace {

/// For a call that would wait for good, in a thread that holds a lock. `stack` is that of a hold
/// that is to be timed, or else empty.
void note_nesting(Call& call, Site& site, StackRef stack);

/// At its thread's end.
void end_nestings(Ledger& ledger);

/// Whether the reporter could find a cycle. For a process that is ending, and has one thread.
bool may_have_order_cycle();

}  // namespace mutrace
