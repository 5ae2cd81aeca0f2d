#pragma once

// A server's workers would fill stderr with reports that say nothing. They count themselves on a
// page that they share with their parent, which has one line for them all when it ends.

namespace mutrace {

/// In the parent before a fork, and in the child after it.
void count_worker();
void become_worker();

/// Whether this process's report is for stderr, and its parent is there to speak for it.
bool may_keep_quiet();

/// For a process that has nothing to say. False if it has to say so itself.
bool keep_quiet();

/// The second worker that has had a report of its own tells of --tree.
void note_own_report();

/// At the parent's end.
void speak_for_workers();

}  // namespace mutrace
