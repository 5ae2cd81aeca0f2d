#pragma once

// A file that was asked for is written, or one line says why not. A process that takes no lock has
// no report, and a script starts many of those, so only the first process of a run says that.

namespace mutrace {

/// Whether the settings name a file, and did not come from a parent that has the library too.
bool is_first_to_be_asked_for_files();

/// Whether other processes of this run have written all the files, so that this one would only get
/// a FILE.PID. A reporter takes twenty times as long as a small program, so then none is started
/// for a brief one that has one thread and never waits.
bool are_files_answered_by_others();

/// For the start of a process, whether or not it is profiled: see common/outdated.hpp.
void outdate_earlier_profiles();

/// For a process that ends with nothing to report. Async-signal-safe.
void explain_unwritten_files();

}  // namespace mutrace
