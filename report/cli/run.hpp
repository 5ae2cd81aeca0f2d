#pragma once

#include <string>
#include <vector>

namespace mutrace {

/// `mutrace [OPTIONS] PROGRAM...`: sets up the environment and becomes the program, so that
/// signals, the terminal and the exit status are its own. Returns only if that fails, or was not
/// asked for.
int run_command(const std::vector<std::string>& arguments);

}  // namespace mutrace
