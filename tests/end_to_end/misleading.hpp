#pragma once

// For the tests that build programs/misleading.cpp themselves.

#include <algorithm>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {

class Misleading : public EndToEnd {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("g++");
    SKIP_WITHOUT("objcopy");
  }

  void shell(const std::string& script) {
    const Outcome outcome = native({"sh", "-ec", script});
    if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.err);
  }

  /// `compiler` has its flags.
  void compile(const std::string& compiler) {
    shell(compiler + " -std=c++20 -O2 -g -c -I'" + kSource + "' '" + kSource +
          "'/tests/programs/misleading*.cpp");
  }

  /// Makes `./prog`.
  void link(const std::string& flags = "") {
    shell("g++ -pthread -Wl,--build-id misleading*.o -o prog " + flags);
  }

  /// The number of the line that ends in this comment.
  static int line_of(const std::string& comment, const std::string& file = "misleading.cpp") {
    const std::string source = read_file(kSource + "/tests/programs/" + file);
    const std::string before = source.substr(0, source.find("// " + comment + "\n"));
    return static_cast<int>(std::ranges::count(before, '\n')) + 1;
  }

  /// `misleading.cpp:48`.
  static std::string at(const std::string& comment, const std::string& file = "misleading.cpp") {
    return file + ":" + std::to_string(line_of(comment, file));
  }

  std::string text_of(const Command& scenarios) {
    return on_one_line(preloaded(Command{"./prog"} + scenarios).err);
  }
};

}  // namespace mutrace::test
