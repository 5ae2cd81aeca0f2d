#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <string_view>

#include "preload/common/layout.hpp"
#include "report/cli/manual.hpp"
#include "report/cli/options.hpp"
#include "report/cli/results.hpp"
#include "report/reporter/reporter.hpp"

int main(int argc, char** argv) {
  using namespace mutrace;
  Options options;
  try {
    if (argc == 2 && std::string_view(argv[1]) == layout::kReporterArgument) return be_reporter();
    parse_options({argv + std::min(argc, 1), argv + argc}, options);
    if (options.last(FlagId::help) || options.last(FlagId::version)) {
      write_result("", options.last(FlagId::help) ? help_text(*options.command) : version_text());
      return 0;
    }
    // An error, which takes the half-written file away. A program must not inherit this.
    if (options.command != &kRun) std::signal(SIGXFSZ, SIG_IGN);
    return options.command->run(options);
  } catch (const UsageError& error) {
    say(error.what());
    const std::string name(options.command->name);
    std::fprintf(stderr, "Try 'mutrace %s%s--help'.\n", name.c_str(), name.empty() ? "" : " ");
    return 2;
  } catch (const std::exception& error) {
    say(error.what());
    return 1;
  }
}
