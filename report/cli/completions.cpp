#include <fmt/format.h>

#include <vector>

#include "report/cli/manual.hpp"

namespace mutrace {
namespace {

/// A setting or another flag, as a shell needs to know it.
struct Option {
  char letter;
  std::string_view flag;
  std::string_view help;
  std::string_view value_name;
  std::string_view choices;
  bool is_path;
};

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options;
  for (const Flag& flag : kFlags) {
    if (takes(command, flag))
      options.push_back({flag.letter, flag.flag, flag.help, flag.value_name, "", false});
  }
  for (const settings::Setting& setting : settings::kTable) {
    if (!takes(command, setting)) continue;
    options.push_back({letter_of(setting), setting.flag, setting.help, setting.value_name,
                       setting.choices, setting.kind == settings::Kind::path});
  }
  return options;
}

std::string flags_of(const Command& command) {
  std::string flags;
  for (const Option& option : options_of(command))
    flags += fmt::format("--{}{} ", option.flag, option.value_name.empty() ? "" : "=");
  return flags;
}

std::string zsh_arguments(const Command& command) {
  std::string text = "_arguments -s -S";
  for (const Option& option : options_of(command)) {
    const bool has_value = !option.value_name.empty();
    const std::string help =
        replaced(replaced(option.help.substr(0, option.help.find(". ")), "'", "'\\''"), ":", "\\:");
    const std::string action = option.is_path           ? "_files"
                               : option.choices.empty() ? " "
                                                        : fmt::format("({})", option.choices);
    const std::string rest = fmt::format(
        "[{}]{}", help, has_value ? fmt::format(":{}:{}", option.value_name, action) : "");
    if (option.letter != 0)
      text += fmt::format(" \\\n  '-{}{}{}'", option.letter, has_value ? "+" : "", rest);
    text += fmt::format(" \\\n  '--{}{}{}'", option.flag, has_value ? "=" : "", rest);
  }
  return text;
}

}  // namespace

std::string bash_completion() {
  std::string names;
  std::string commands;
  std::vector<Option> options = options_of(kRun);
  for (const Command& command : kCommands) {
    names += fmt::format("{} ", command.name);
    commands += fmt::format("      {}) [[ -n $command ]] || command={} flags='{}' ;;\n",
                            command.name, command.name, flags_of(command));
    for (const Option& option : options_of(command)) {
      if (std::ranges::count(options, option.flag, &Option::flag) == 0) options.push_back(option);
    }
  }
  std::string with_value;
  std::string values;
  for (const Option& option : options) {
    if (option.value_name.empty()) continue;
    const std::string spellings = fmt::format(
        "{}--{}", option.letter != 0 ? fmt::format("-{}|", option.letter) : "", option.flag);
    with_value += (with_value.empty() ? "" : "|") + spellings;
    values +=
        fmt::format("    {}) mapfile -t COMPREPLY < <(compgen {} -- \"$word\") ;;\n", spellings,
                    option.is_path ? "-f" : fmt::format("-W '{}'", option.choices));
  }
  return fmt::format(R"(# shellcheck shell=bash
_mutrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag='' command='' i
  local flags='{}'
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ -n $flag ]]; then
      [[ ${{COMP_WORDS[i]}} == = ]] || flag=''
      continue
    fi
    case ${{COMP_WORDS[i]}} in
      {}) flag=${{COMP_WORDS[i]}} ;;
      -*) ;;
{}      *)
        [[ -n $command ]] && continue
        declare -F _command_offset >/dev/null && _command_offset "$i"
        return
        ;;
    esac
  done
  [[ $word == = ]] && word=''
  case $flag in
{}    *)
      if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
        [[ ${{COMPREPLY[0]-}} == *= ]] && compopt -o nospace 2>/dev/null
      elif [[ -z $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W '{}' -c -- "$word")
      fi
      ;;
  esac
  return 0
}}
complete -o default -F _mutrace mutrace
)",
                     flags_of(kRun), with_value, commands, values, names);
}

std::string zsh_completion() {
  std::string text = "#compdef mutrace\n\n(( CURRENT > 2 )) && case $words[2] in\n";
  std::string names;
  for (const Command& command : kCommands) {
    names += fmt::format("{} ", command.name);
    text += fmt::format("{})\nshift words\n(( CURRENT-- ))\n{} \\\n  '*:operand:{}'\nreturn ;;\n",
                        command.name, zsh_arguments(command),
                        command.operands == "PID" ? "_pids" : "_files");
  }
  return fmt::format(
      "{}esac\n\n{} \\\n  '(-):program:{{compadd {}; _command_names -e}}' \\\n  "
      "'*::arguments:_normal'\n",
      text, zsh_arguments(kRun), names);
}

}  // namespace mutrace
