#pragma once

// All that is written from the tables of settings and commands.

#include <string>

#include "report/cli/commands.hpp"

namespace mutrace {

std::string help_text(const Command& command);
std::string version_text();
std::string man_page();

/// The tables of docs/settings.md.
std::string settings_tables();

std::string bash_completion();
std::string zsh_completion();

std::string replaced(std::string_view original, std::string_view from, std::string_view to);

}  // namespace mutrace
