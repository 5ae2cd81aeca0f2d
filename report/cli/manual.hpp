#pragma once

// All that is written from the table of settings.

#include <string>

namespace mutrace {

std::string help_text();
std::string man_page();
std::string bash_completion();
std::string zsh_completion();

/// The tables of docs/settings.md.
std::string settings_tables();

}  // namespace mutrace
