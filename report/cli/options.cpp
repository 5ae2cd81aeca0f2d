#include "report/cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <getopt.h>

#include <algorithm>
#include <deque>

#include "preload/settings/values.hpp"

namespace mutrace {
namespace {

using settings::Id;
using settings::Kind;
using settings::kTable;
using settings::Setting;

constexpr int kFirstSetting = 256;

/// The tables in getopt_long's terms. The original used it too, so scripts may rely on its ways:
/// abbreviated flags, `-ar`, and a value after `=` or a space.
struct Flags {
  std::deque<std::string> names;
  std::vector<option> list;
  /// Stop at the first operand, and tell a missing value from an unknown flag.
  std::string letters = "+:";

  void add(std::string_view name, char letter, bool takes_value, int code) {
    list.push_back({names.emplace_back(name).c_str(), takes_value ? required_argument : no_argument,
                    nullptr, letter != 0 ? letter : code});
    if (letter != 0) letters.append(1, letter).append(takes_value ? ":" : "");
  }

  Flags() {
    for (const Setting& setting : kTable) {
      add(setting.flag, letter_of(setting), setting.kind != Kind::toggle,
          kFirstSetting + static_cast<int>(setting.id));
    }
    for (const Shortcut& shortcut : kShortcuts) add(shortcut.flag, shortcut.letter, false, 0);
    list.push_back({});
  }
};

const Setting* setting_for(int code) {
  const auto* const found = std::ranges::find_if(kTable, [&](const Setting& setting) {
    return code == letter_of(setting) || code == kFirstSetting + static_cast<int>(setting.id);
  });
  return found != kTable.end() && code != 0 ? found : nullptr;
}

std::string valid_values(const Setting& setting) {
  if (setting.kind == Kind::path || setting.kind == Kind::text)
    return std::string(setting.value_name);
  std::string text;
  settings::describe_valid_values(setting, [&](std::string_view part) { text += part; });
  return text;
}

[[noreturn]] void reject(std::string_view argument, const Flags& flags) {
  if (!argument.starts_with("--")) throw UsageError(fmt::format("unknown option -{:c}", optopt));
  const std::string_view name = argument.substr(2, argument.find('=') - 2);
  if (optopt != 0) throw UsageError(fmt::format("--{} takes no value", name));
  std::vector<std::string> near;
  for (const std::string& flag : flags.names) {
    if (flag.starts_with(name.substr(0, 3))) near.push_back("--" + flag);
  }
  throw UsageError(near.empty() ? fmt::format("unknown option --{}", name)
                                : fmt::format("unknown option --{}; did you mean {}?", name,
                                              fmt::join(near, " or ")));
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  std::vector<std::string> copies = arguments;
  copies.insert(copies.begin(), "mutrace");
  std::vector<char*> pointers;
  pointers.reserve(copies.size() + 1);
  for (std::string& argument : copies) pointers.push_back(argument.data());
  pointers.push_back(nullptr);

  const Flags flags;
  Options options;
  optind = 0;
  for (;;) {
    const std::size_t position = std::max(optind, 1);
    const int code = getopt_long(static_cast<int>(copies.size()), pointers.data(),
                                 flags.letters.c_str(), flags.list.data(), nullptr);
    if (code == -1) break;
    if (code == '?') reject(copies.at(position), flags);
    if (const Setting* const setting = setting_for(code == ':' ? optopt : code)) {
      const std::string value = setting->kind == Kind::toggle ? "1" : code == ':' ? "" : optarg;
      if (value.empty()) {
        throw UsageError(
            fmt::format("--{} needs a value: {}", setting->flag, valid_values(*setting)));
      }
      if (!settings::parse(*setting, value)) {
        throw UsageError(
            fmt::format("--{}={} is not {}", setting->flag, value, valid_values(*setting)));
      }
      options.settings[setting->id] = value;
    } else if (code == 'a') {
      for (const Id id : {Id::max, Id::locked_min, Id::owner_changed_min, Id::contended_min}) {
        options.settings[id] = "0";
      }
    }
    options.wants_help = options.wants_help || code == 'h';
    options.wants_version = options.wants_version || code == 'V';
  }
  options.operands.assign(copies.begin() + optind, copies.end());
  return options;
}

}  // namespace mutrace
