// Makes the captures in tests/captures, and the reports that they must give.

#include <fmt/format.h>

#include <fstream>

#include "report/live/attached_process.hpp"
#include "report/live/kept_recording.hpp"
#include "report/stages/stages.hpp"
#include "tests/replay/capture.hpp"

namespace mutrace::test {
namespace {

constexpr const char* kUsage = R"(Usage:
  keep_capture of RECORDING FOLDER [VARIABLE=VALUE...]   from a file of mutrace --recording
  keep_capture attach PID FOLDER [VARIABLE=VALUE...]     from a watch of three seconds
  keep_capture accept FOLDER...                          take today's reports for the right ones
)";

void accept(const std::filesystem::path& folder) {
  for (const auto& [file, report] : reports_of(replay_capture(folder), folder))
    std::ofstream(file) << report;
}

Snapshot watch(pid_t pid) {
  AttachedProcess process(pid, {});
  process.wait(std::chrono::seconds(3));
  process.settle();
  return process.snapshot();
}

int run(const std::vector<std::string>& words) {
  if (words.size() >= 2 && words[0] == "accept") {
    std::for_each(words.begin() + 1, words.end(), accept);
    return 0;
  }
  if (words.size() < 3 || (words[0] != "of" && words[0] != "attach")) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const std::optional<Snapshot> snapshot =
      words[0] == "of" ? read_kept_recording(words[1]) : watch(std::stoi(words[1]));
  if (!snapshot) throw std::runtime_error(words[1] + " is no recording");
  ModuleFiles files(0);
  Symbolizer symbolizer(snapshot->directory, files, {});
  store_capture(words[2], *snapshot, symbolizer, {words.begin() + 3, words.end()});
  accept(words[2]);
  return 0;
}

}  // namespace
}  // namespace mutrace::test

int main(int argc, char** argv) {
  try {
    return mutrace::test::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "keep_capture: {}\n", error.what());
    return 1;
  }
}
