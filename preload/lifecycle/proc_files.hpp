#pragma once

#include <span>
#include <string_view>

namespace mutrace {

/// The start of /proc/PID/NAME, in `buffer`. Empty if it cannot be read.
std::string_view read_process_file(int pid, std::string_view name, std::span<char> buffer);

/// Whether the environment that a process started with has `text` anywhere in it.
bool environment_has(int pid, std::string_view text);

}  // namespace mutrace
