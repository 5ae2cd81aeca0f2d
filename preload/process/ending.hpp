#pragma once

// The endings that the library sees. All others are left to the reporter, which needs no help.

namespace mutrace {

/// Registers our exit and quick_exit handlers. Done before anyone else's, so that they run last.
void register_exit_handlers();

/// Notes the status for our quick_exit handler, which is not given it.
void note_quick_exit(int status);

/// Tells the reporter that an exec is under way, or that it has failed.
void note_exec(bool under_way);

/// Has the report made before the process ends, so that it precedes the shell's prompt. May end the
/// process itself, with `status`. Async-signal-safe.
void end_process(int status);

}  // namespace mutrace
