#pragma once

// The endings that the library sees. All others are left to the reporter, which needs no help.

#include "preload/base/real.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

// NOLINTBEGIN(bugprone-reserved-identifier): these are libc's names
extern "C" int __cxa_at_quick_exit(void (*handler)(void*), void* library) noexcept;
extern Real<int(void (*)(void*), void*)> real___cxa_at_quick_exit;
extern Real<int(void (*)(int, void*), void*)> real_on_exit;
// NOLINTEND(bugprone-reserved-identifier)

/// Registers our exit and quick_exit handlers. Done before anyone else's, so that they run last.
void register_exit_handlers();

/// Tells the reporter that an exec is under way. `path` is null unless the file is known.
void note_exec(const char* path);
void note_failed_exec();

/// Has the report made before the process ends, so that it precedes the shell's prompt. May end the
/// process itself, with `status`. Async-signal-safe.
void end_process(int status);

/// It has taken a lock, or has joined a tree.
bool has_something_to_report();

}  // namespace mutrace
