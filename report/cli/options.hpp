#pragma once

#include <array>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "preload/settings/table.hpp"

namespace mutrace {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A flag that is no setting.
struct Shortcut {
  char letter;
  std::string_view flag;
  std::string_view help;
};

inline constexpr std::array kShortcuts{
    Shortcut{'a', "all", "Show every lock: --max and the first three filters at 0."},
    Shortcut{'d', "debug-info",
             "Accepted for the original's sake; files and lines are always shown."},
    Shortcut{'h', "help", "Print this help."},
    Shortcut{'V', "version", "Print the version."},
};

/// The one-letter form of a setting's flag, or 0.
constexpr char letter_of(const settings::Setting& setting) {
  return setting.id == settings::Id::track_rt ? 'r'
         : setting.id == settings::Id::output ? 'o'
                                              : '\0';
}

struct Options {
  std::map<settings::Id, std::string> settings;
  bool wants_help = false;
  bool wants_version = false;
  /// From the first argument that is no option on.
  std::vector<std::string> operands;
};

/// Throws UsageError, which names the bad flag or value and the choices.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace mutrace
