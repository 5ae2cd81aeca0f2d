#pragma once

// The first process of a container, and any subreaper, becomes the parent of the orphans below it.
// This keeps our own processes from its notice.

namespace mutrace {

bool adopts_orphans();

/// Whether an orphan of this process would go to one that has the library, and so is a program.
bool orphans_are_adopted();

/// For just before a fork. A child cannot ask whether its parent adopts orphans.
void note_whether_orphans_are_adopted();

/// Whether a child, dead or alive, is a reporter or a keeper. One is adopted when its own program
/// has been killed.
bool is_process_of_ours(int child);

/// Whether the calling thread has no child but the keeper.
bool has_only_keeper();
/// Likewise of the calling thread.
bool has_living_child();

/// For a process that is ending. With the first of a pid namespace all others die, so that one
/// waits for the reports on those that were killed before it.
void await_adopted_reporters();

}  // namespace mutrace
