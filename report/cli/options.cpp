#include "report/cli/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <getopt.h>

#include <algorithm>
#include <deque>

#include "report/live/admission.hpp"

namespace mutrace {
namespace {

using settings::Id;
using settings::kTable;
using settings::Setting;

constexpr int kOperand = 1;

int code_of(const Setting& setting) {
  return letter_of(setting) != 0 ? letter_of(setting) : 256 + static_cast<int>(setting.id);
}
int code_of(const Flag& flag) {
  return flag.letter != 0 ? flag.letter : 512 + static_cast<int>(flag.id);
}

template <typename Table>
const auto* entry_for(const Table& table, int code) {
  const auto* const found =
      std::ranges::find(table, code, [](const auto& entry) { return code_of(entry); });
  return found != table.end() ? found : nullptr;
}

/// A command's flags in getopt_long's terms. The original used it too, so scripts may rely on its
/// ways: abbreviated flags, `-ar`, and a value after `=` or a space.
struct Accepted {
  std::deque<std::string> names;
  std::vector<option> list;
  std::string letters;

  void add(std::string_view name, char letter, bool takes_value, int code) {
    list.push_back({names.emplace_back(name).c_str(), takes_value ? required_argument : no_argument,
                    nullptr, code});
    if (letter != 0) letters.append(1, letter).append(takes_value ? ":" : "");
  }

  // A run stops at its first operand. The colon tells a missing value from an unknown flag.
  explicit Accepted(const Command& command) : letters(&command == &kRun ? "+:" : "-:") {
    for (const Setting& setting : kTable) {
      if (takes(command, setting))
        add(setting.flag, letter_of(setting), setting.kind != settings::Kind::toggle,
            code_of(setting));
    }
    for (const Flag& flag : kFlags) {
      if (takes(command, flag))
        add(flag.flag, flag.letter, !flag.value_name.empty(), code_of(flag));
    }
    list.push_back({});
  }
};

std::string valid_values(const Setting& setting) {
  if (setting.kind == settings::Kind::path || setting.kind == settings::Kind::text)
    return std::string(setting.value_name);
  std::string text;
  settings::describe_valid_values(setting, [&](std::string_view part) { text += part; });
  return text;
}

[[noreturn]] void reject(std::string_view argument, const Command& command,
                         const Accepted& accepted) {
  if (!argument.starts_with("--")) throw UsageError(fmt::format("unknown option -{:c}", optopt));
  const std::string_view name = argument.substr(2, argument.find('=') - 2);
  if (optopt != 0) throw UsageError(fmt::format("--{} takes no value", name));
  if (const auto* const flag = std::ranges::find(kFlags, name, &Flag::flag);
      flag != kFlags.end() && &command == &kRun) {
    throw UsageError(
        fmt::format("--{} is for the commands, such as mutrace {}, and goes after their name", name,
                    flag->commands.substr(0, flag->commands.find(' '))));
  }
  if (std::ranges::count(kTable, name, &Setting::flag) +
          std::ranges::count(kFlags, name, &Flag::flag) >
      0) {
    throw UsageError(fmt::format("--{} does not apply to mutrace {}", name, command.name));
  }
  std::vector<std::string> near;
  for (const std::string& flag : accepted.names) {
    if (flag.starts_with(name.substr(0, 3))) near.push_back("--" + flag);
  }
  throw UsageError(near.empty() ? fmt::format("unknown option --{}", name)
                                : fmt::format("unknown option --{}; did you mean {}?", name,
                                              fmt::join(near, " or ")));
}

void take_setting(const Setting& setting, const std::string& value, Options& options) {
  if (value.empty())
    throw UsageError(fmt::format("--{} needs a value: {}", setting.flag, valid_values(setting)));
  if (!settings::parse(setting, value))
    throw UsageError(fmt::format("--{}={} is not {}", setting.flag, value, valid_values(setting)));
  std::string& taken = options.settings[setting.id];
  taken = (setting.id == Id::as_lock || setting.id == Id::excuse) && !taken.empty()
              ? taken + "," + value
              : value;
}

void take_flag(const Flag& flag, const std::string& value, Options& options) {
  if (value.empty() && !flag.value_name.empty())
    throw UsageError(fmt::format("--{} needs a value: {}", flag.flag, flag.value_name));
  options.flags[flag.id].push_back(value);
  if (flag.id != FlagId::all) return;
  for (const Id id : {Id::max, Id::locked_min, Id::owner_changed_min, Id::contended_min}) {
    options.settings[id] = "0";
  }
}

/// Returns whether `--` ended the options.
bool parse_for_command(std::vector<std::string> arguments, Options& options) {
  arguments.insert(arguments.begin(), "mutrace");
  std::vector<char*> pointers = pointers_to(arguments);
  const Accepted accepted(*options.command);
  optind = 0;
  for (;;) {
    const int position = std::max(optind, 1);
    const int code = getopt_long(static_cast<int>(arguments.size()), pointers.data(),
                                 accepted.letters.c_str(), accepted.list.data(), nullptr);
    if (code == -1) {
      options.operands.insert(options.operands.end(), arguments.begin() + optind, arguments.end());
      return optind > position;
    }
    if (code == '?') reject(arguments.at(position), *options.command, accepted);
    // As an abbreviation it would be --locked-min, which a number still is.
    if (const std::string& given = arguments.at(position);
        options.command == &kRun && given.starts_with("--lock=") &&
        !settings::parse(settings::describe(Id::locked_min), optarg)) {
      optopt = 0;
      reject(given, kRun, accepted);
    }
    const std::string value = code != ':' && optarg != nullptr ? optarg : "";
    if (code == kOperand) {
      options.operands.push_back(value);
    } else if (const Setting* const setting = entry_for(kTable, code == ':' ? optopt : code)) {
      take_setting(*setting, setting->kind == settings::Kind::toggle ? "1" : value, options);
    } else if (const Flag* const flag = entry_for(kFlags, code == ':' ? optopt : code)) {
      take_flag(*flag, value, options);
    }
  }
}

}  // namespace

void parse_options(const std::vector<std::string>& arguments, Options& options) {
  const bool is_program = parse_for_command(arguments, options);
  if (is_program || options.operands.empty()) return;
  const auto* const command = std::ranges::find(kCommands, options.operands[0], &Command::name);
  if (command == kCommands.end()) return;
  std::vector<std::string> rest = arguments;
  rest.erase(rest.end() - std::ssize(options.operands));
  options = {.command = command};
  parse_for_command(rest, options);
}

settings::Values Options::values() const {
  settings::Values values;
  for (const auto& [id, value] : settings) values.set(id, value);
  return values;
}

std::optional<std::string> Options::last(FlagId id) const {
  const auto found = flags.find(id);
  return found != flags.end() ? std::optional(found->second.back()) : std::nullopt;
}

std::optional<Nanoseconds> Options::time(FlagId id) const {
  const std::optional<std::string> text = last(id);
  if (!text) return std::nullopt;
  const Setting as_setting{.kind = settings::Kind::time, .least = 1};
  if (const auto time = settings::parse(as_setting, *text)) return Nanoseconds(*time);
  throw UsageError(fmt::format("--{}={} is not {}", std::ranges::find(kFlags, id, &Flag::id)->flag,
                               *text, valid_values(as_setting)));
}

Narrowing Options::narrowing() const {
  auto all = flags;
  return {all[FlagId::lock], all[FlagId::thread], all[FlagId::function]};
}

int parse_positive(const std::string& text, std::string_view what) {
  const auto number =
      settings::parse({.kind = settings::Kind::number, .least = 1, .most = INT32_MAX}, text);
  if (!number) throw UsageError(fmt::format("{} is not {}", text, what));
  return static_cast<int>(*number);
}

pid_t parse_process(const std::string& text) {
  return process_meant_by(parse_positive(text, "a process id"));
}

pid_t process_operand(const Options& options) {
  if (options.operands.size() == 1) return parse_process(options.operands[0]);
  throw UsageError(
      fmt::format("{0} needs a process id; to profile a program of that name, run mutrace -- {0}",
                  options.command->name));
}

std::vector<char*> pointers_to(std::vector<std::string>& arguments) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace mutrace
