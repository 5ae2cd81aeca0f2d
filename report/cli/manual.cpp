#include "report/cli/manual.hpp"

#include <fmt/format.h>

#include <array>

#include "preload/settings/values.hpp"
#include "report/cli/options.hpp"
#include "report/render/page.hpp"

namespace mutrace {
namespace {

using settings::Kind;
using settings::kTable;
using settings::Setting;
using settings::Topic;

constexpr std::string_view kSummary =
    "Runs PROGRAM and reports which locks its threads waited for, how much time that cost, and "
    "which code held them. The report goes to stderr when the program ends, however it ends. "
    "Signals, the terminal and the exit status stay the program's own, and its children are "
    "profiled too.";
constexpr std::string_view kVariables =
    "Options end at the program's name. Each sets the variable named beside it, which also works "
    "with LD_PRELOAD=libmutrace.so.";

constexpr std::array<std::pair<Topic, std::string_view>, 3> kTopics{
    {{Topic::report, "The report"}, {Topic::names, "Names"}, {Topic::recording, "Recording"}}};

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string spelling(char letter, std::string_view flag, std::string_view value = {}) {
  return fmt::format("{}--{}{}{}", letter != 0 ? fmt::format("-{}, ", letter) : "", flag,
                     value.empty() ? "" : "=", value);
}

std::string spelling(const Setting& setting) {
  return spelling(letter_of(setting), setting.flag, setting.value_name);
}

std::string explanation(const Setting& setting) {
  std::string text(setting.help);
  if (!setting.choices.empty())
    text += fmt::format(" One of {}.", replaced(setting.choices, " ", ", "));
  if (!setting.fallback.empty()) text += fmt::format(" Default: {}.", setting.fallback);
  return text;
}

template <typename Heading, typename Entry>
void for_each_setting(Heading heading, Entry entry) {
  for (const auto& [topic, title] : kTopics) {
    heading(title);
    for (const Setting& setting : kTable) {
      if (setting.topic == topic) entry(setting);
    }
  }
}

std::string roff(std::string_view text) {
  return replaced(replaced(text, "\\", "\\e"), "-", "\\-");
}

std::string zsh_description(std::string_view help) {
  return replaced(replaced(help.substr(0, help.find(". ")), "'", "'\\''"), ":", "\\:");
}

}  // namespace

std::string help_text() {
  Page page(false);
  page.line("Usage: mutrace [OPTIONS] [--] PROGRAM [ARGUMENTS...]");
  page.gap();
  page.paragraph(fmt::format("{} {}", kSummary, kVariables));
  page.gap();
  for (const Shortcut& shortcut : kShortcuts) {
    page.line(fmt::format("  {:<20}{}", spelling(shortcut.letter, shortcut.flag), shortcut.help));
  }
  for_each_setting(
      [&](std::string_view title) {
        page.gap();
        page.line(fmt::format("{}:", title));
      },
      [&](const Setting& setting) {
        page.line(fmt::format("  {:<32}{}", spelling(setting), setting.variable));
        page.paragraph(explanation(setting), 6);
      });
  return std::move(page).finish();
}

std::string man_page() {
  std::string text = fmt::format(
      ".TH MUTRACE 1 \"\" \"mutrace {}\" \"User Commands\"\n"
      ".SH NAME\nmutrace \\- lock contention profiler\n"
      ".SH SYNOPSIS\n.B mutrace\n.RI [ OPTIONS \"] [\\-\\-] \" PROGRAM \" [\" ARGUMENTS ...]\n"
      ".br\n.B LD_PRELOAD=libmutrace.so\n.IR PROGRAM \" [\" ARGUMENTS ...]\n"
      ".SH DESCRIPTION\n{}\n.SH OPTIONS\n{}\n",
      MUTRACE_VERSION, roff(kSummary), roff(kVariables));
  for (const Shortcut& shortcut : kShortcuts) {
    text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(spelling(shortcut.letter, shortcut.flag)),
                        roff(shortcut.help));
  }
  for_each_setting([&](std::string_view title) { text += fmt::format(".SS {}\n", title); },
                   [&](const Setting& setting) {
                     text += fmt::format(".TP\n\\fB{}\\fR ({})\n{}\n", roff(spelling(setting)),
                                         setting.variable, roff(explanation(setting)));
                   });
  return text +
         ".SH EXIT STATUS\nThe program's own; or 2 for a bad option, 125 if the library cannot be "
         "found, 126 if the program cannot be run, and 127 if it is not found.\n"
         ".SH SEE ALSO\nThe manual, installed in\n.IR share/doc/mutrace .\n";
}

std::string settings_tables() {
  std::string text;
  for_each_setting(
      [&](std::string_view title) {
        text += fmt::format("\n## {}\n\n| flag | variable | meaning |\n|---|---|---|\n", title);
      },
      [&](const Setting& setting) {
        text += fmt::format("| `{}` | `{}` | {} |\n", spelling(setting), setting.variable,
                            replaced(explanation(setting), "*", "\\*"));
      });
  text += "\n## Flags without a variable\n\n| flag | meaning |\n|---|---|\n";
  for (const Shortcut& shortcut : kShortcuts) {
    text += fmt::format("| `{}` | {} |\n", spelling(shortcut.letter, shortcut.flag), shortcut.help);
  }
  return text;
}

std::string bash_completion() {
  std::string flags;
  std::string with_value;
  std::string values;
  for (const Shortcut& shortcut : kShortcuts) flags += fmt::format("--{} ", shortcut.flag);
  for (const Setting& setting : kTable) {
    flags += fmt::format("--{}{} ", setting.flag, setting.kind == Kind::toggle ? "" : "=");
    if (setting.kind == Kind::toggle) continue;
    const std::string names = replaced(spelling(letter_of(setting), setting.flag), ", ", "|");
    with_value += (with_value.empty() ? "" : "|") + names;
    const std::string words =
        setting.kind == Kind::path ? "-f" : fmt::format("-W '{}'", setting.choices);
    values +=
        fmt::format("    {}) mapfile -t COMPREPLY < <(compgen {} -- \"$word\") ;;\n", names, words);
  }
  return fmt::format(R"(# shellcheck shell=bash
_mutrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag='' i
  for ((i = 1; i < COMP_CWORD; i++)); do
    if [[ -n $flag ]]; then
      [[ ${{COMP_WORDS[i]}} == = ]] || flag=''
      continue
    fi
    case ${{COMP_WORDS[i]}} in
      {}) flag=${{COMP_WORDS[i]}} ;;
      -*) ;;
      *)
        declare -F _command_offset >/dev/null && _command_offset "$i"
        return
        ;;
    esac
  done
  [[ $word == = ]] && word=''
  case $flag in
{}    *)
      if [[ $word == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W '{}' -- "$word")
        [[ ${{COMPREPLY[0]-}} == *= ]] && compopt -o nospace 2>/dev/null
      else
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
      fi
      ;;
  esac
  return 0
}}
complete -o default -F _mutrace mutrace
)",
                     with_value, values, flags);
}

std::string zsh_completion() {
  std::string text = "#compdef mutrace\n\n_arguments -s -S \\\n";
  const auto add = [&](char letter, std::string_view flag, std::string_view help,
                       const std::string& value) {
    const std::string rest = fmt::format("[{}]{}", zsh_description(help), value);
    if (letter != 0)
      text += fmt::format("  '-{}{}{}' \\\n", letter, value.empty() ? "" : "+", rest);
    text += fmt::format("  '--{}{}{}' \\\n", flag, value.empty() ? "" : "=", rest);
  };
  for (const Shortcut& shortcut : kShortcuts)
    add(shortcut.letter, shortcut.flag, shortcut.help, "");
  for (const Setting& setting : kTable) {
    const std::string action = setting.kind == Kind::path     ? "_files"
                               : setting.kind == Kind::choice ? fmt::format("({})", setting.choices)
                                                              : " ";
    add(letter_of(setting), setting.flag, setting.help,
        setting.kind == Kind::toggle ? "" : fmt::format(":{}:{}", setting.value_name, action));
  }
  return text + "  '(-):program:_command_names -e' \\\n  '*::arguments:_normal'\n";
}

}  // namespace mutrace
