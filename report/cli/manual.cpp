#include "report/cli/manual.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "report/wording/page.hpp"

namespace mutrace {
namespace {

using settings::kTable;
using settings::Setting;
using settings::Topic;

constexpr std::string_view kVariables =
    "Options end at the program's name. Each sets the variable named beside it, which also works "
    "with LD_PRELOAD=libmutrace.so.";

constexpr std::array<std::pair<Topic, std::string_view>, 5> kTopics{
    {{Topic::report, "The report"},
     {Topic::names, "Names"},
     {Topic::recording, "Recording"},
     {Topic::window, "A window"},
     {Topic::tracing, "Timeline and tracers"}}};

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

std::string spelling(const Flag& flag) { return spelling(flag.letter, flag.flag, flag.value_name); }

std::string synopsis(const Command& command) {
  return fmt::format("mutrace {}{}[OPTIONS] {}", command.name, command.name.empty() ? "" : " ",
                     command.operands);
}

std::string commands_of(const Flag& flag) {
  return flag.commands.empty() ? "all" : replaced(flag.commands, " ", ", ");
}

}  // namespace

std::string version_text() { return "mutrace " MUTRACE_VERSION "\n"; }

std::string help_text(const Command& command) {
  const bool is_run = &command == &kRun;
  Page page(false);
  page.line("Usage: " + synopsis(command));
  for (const Command& other : kCommands) {
    if (is_run) page.line("       " + synopsis(other));
  }
  page.gap();
  page.paragraph(
      is_run ? fmt::format("{} {} Each command has its own --help.", command.help, kVariables)
             : std::string(command.help));
  page.gap();
  for (const Flag& flag : kFlags) {
    if (takes(command, flag))
      page.paragraph(fmt::format("{:<22}{}", spelling(flag), flag.help), 2, 22);
  }
  std::string heading;
  for_each_setting(
      [&](std::string_view title) { heading = title; },
      [&](const Setting& setting) {
        if (!takes(command, setting)) return;
        if (!heading.empty()) {
          page.gap();
          page.line(std::exchange(heading, "") + ":");
        }
        page.line(fmt::format("  {:<32}{}", spelling(setting), is_run ? setting.variable : ""));
        page.paragraph(
            is_run ? explanation(setting) : replaced(explanation(setting), "stderr", "stdout"), 6);
      });
  return std::move(page).finish();
}

std::string man_page() {
  std::string text = fmt::format(
      ".TH MUTRACE 1 \"\" \"mutrace {}\" \"User Commands\"\n"
      ".SH NAME\nmutrace \\- lock contention profiler\n"
      ".SH SYNOPSIS\n.nf\n{}\nLD_PRELOAD=libmutrace.so PROGRAM [ARGUMENTS...]\n",
      MUTRACE_VERSION, roff(synopsis(kRun)));
  for (const Command& command : kCommands) text += roff(synopsis(command)) + "\n";
  text += fmt::format(".fi\n.SH DESCRIPTION\n{}\n.SH COMMANDS\n", roff(kRun.help));
  for (const Command& command : kCommands) {
    text += fmt::format(".TP\n\\fB{}\\fR\n{}\n", command.name, roff(command.help));
  }
  text += fmt::format(".SH OPTIONS\n{}\n", roff(kVariables));
  for_each_setting([&](std::string_view title) { text += fmt::format(".SS {}\n", title); },
                   [&](const Setting& setting) {
                     text += fmt::format(".TP\n\\fB{}\\fR ({})\n{}\n", roff(spelling(setting)),
                                         setting.variable, roff(explanation(setting)));
                   });
  text += ".SS Flags without a variable\n";
  for (const Flag& flag : kFlags) {
    text += fmt::format(".TP\n\\fB{}\\fR ({})\n{}\n", roff(spelling(flag)), commands_of(flag),
                        roff(flag.help));
  }
  return text +
         ".SH EXIT STATUS\nFor a run, the program's own; or 2 for a bad option, 125 if the library "
         "cannot be found, 126 if the program cannot be run, and 127 if it is not found.\n.PP\n"
         "For a command, 0; or 1 for a failure, 2 for a bad option, and 3 if the threshold was "
         "passed.\n"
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
  text += "\n## Flags without a variable\n\n| flag | for | meaning |\n|---|---|---|\n";
  for (const Flag& flag : kFlags) {
    text += fmt::format("| `{}` | {} | {} |\n", spelling(flag), commands_of(flag),
                        replaced(flag.help, "*", "\\*"));
  }
  return text;
}

}  // namespace mutrace
