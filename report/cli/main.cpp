#include <algorithm>
#include <cstdio>
#include <exception>
#include <string_view>

#include "preload/arena/layout.hpp"
#include "report/cli/options.hpp"
#include "report/cli/run.hpp"
#include "report/render/words.hpp"
#include "report/watch/reporter.hpp"

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == mutrace::layout::kReporterArgument) {
      return mutrace::be_reporter();
    }
    return mutrace::run_command({argv + std::min(argc, 1), argv + argc});
  } catch (const mutrace::UsageError& error) {
    std::fprintf(stderr, "mutrace: %s\nTry 'mutrace --help'.\n",
                 mutrace::printable(error.what()).c_str());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mutrace: %s\n", mutrace::printable(error.what()).c_str());
    return 1;
  }
}
