// A build tool: writes the man page, the completions and the settings tables into a directory.

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "report/cli/manual.hpp"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: write_manual DIRECTORY\n", stderr);
    return 2;
  }
  for (const auto& [name, text] : {std::pair{"mutrace.1", mutrace::man_page()},
                                   {"mutrace.bash", mutrace::bash_completion()},
                                   {"_mutrace", mutrace::zsh_completion()},
                                   {"settings-tables.md", mutrace::settings_tables()}}) {
    const std::filesystem::path path = std::filesystem::path(argv[1]) / name;
    if (!(std::ofstream(path) << text << std::flush)) {
      std::perror(path.c_str());
      return 1;
    }
  }
  return 0;
}
