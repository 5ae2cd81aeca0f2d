#pragma once

// All that is written from the tables of settings and commands.

#include <boost/algorithm/string/replace.hpp>

#include "report/cli/commands.hpp"

namespace mutrace {

std::string help_text(const Command& command);
std::string version_text();
std::string man_page();

/// The tables of docs/settings.md.
std::string settings_tables();

std::string bash_completion();
std::string zsh_completion();

inline std::string replaced(std::string_view text, const char* from, const char* to) {
  return boost::algorithm::replace_all_copy(std::string(text), from, to);
}

}  // namespace mutrace
