#include "tests/programs/scenario.hpp"

int main(int argc, char** argv) {
  const auto scenario = scenarios().find(argc > 1 ? argv[1] : "");
  if (scenario == scenarios().end()) {
    for (const auto& [name, function] : scenarios()) std::fprintf(stderr, "%s\n", name.c_str());
    return 2;
  }
  arguments.assign(argv + 2, argv + argc);
  scenario->second();
}
