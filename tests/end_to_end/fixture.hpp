#pragma once

// Runs real programs under the real library, each test in a directory of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "report/judge/report.hpp"

namespace mutrace::test {

using Json = nlohmann::json;
using Command = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

inline const std::string kBuild = MUTRACE_BUILD_DIR;
inline const std::string kSource = MUTRACE_SOURCE_DIR;
inline const std::string kLibrary = kBuild + "/libmutrace.so";
inline const std::string kCommand = kBuild + "/mutrace";
inline const std::string kSample = kSource + "/tests/samples/profile-v1.json";
/// Debian's own, which has its modules and probes.
inline const std::string kPython = "/usr/bin/python3";
inline const Variables kWholeReport{{"MUTRACE_MAX", "0"}};
inline const std::string kFirstLine = "mutrace: report for ";

/// MUTRACE_TEST_PROGRAMS names a directory with builds for another glibc.
inline std::string program(const std::string& name) {
  const char* const other = std::getenv("MUTRACE_TEST_PROGRAMS");
  return (other != nullptr ? other : kBuild + "/tests/programs") + "/" + name;
}

inline std::string system_library(const std::string& name) {
  return "/usr/lib/" MUTRACE_LIBRARY_ARCHITECTURE "/" + name;
}

std::string read_file(const std::filesystem::path& path);
std::size_t occurrences(const std::string& text, const std::string& part);

/// Paragraphs are wrapped, so sentences are looked for in this.
std::string on_one_line(const std::string& text);

/// A path, or a name to look up in PATH.
bool is_installed(const std::string& tool);

bool perf_is_allowed();

/// Throws if `holds` is still false after a minute.
void await(const std::string& what, const std::function<bool()>& holds);

Command operator+(Command first, const Command& second);

/// The sum of a key over a list.
std::uint64_t total_of(const Json& list, const std::string& key);

#define SKIP_WITHOUT(tool) \
  if (!is_installed(tool)) GTEST_SKIP() << (tool) << " is not installed"

struct Outcome {
  pid_t pid = 0;
  /// The exit status, or minus the signal.
  int status = 0;
  std::string out;
  std::string err;

  /// What the program said with tell().
  [[nodiscard]] double told(const std::string& name) const;
};

struct Profiled : Outcome {
  Json profile;

  /// All but glibc's own, for which any thread may wait as it starts, allocates or ends.
  [[nodiscard]] Json own_locks() const;

  /// The one entry whose name is `name`, or failing that contains it.
  [[nodiscard]] const Json& lock(const std::string& name, const std::string& list = "locks") const;

  /// A stack's function names, separated by semicolons.
  [[nodiscard]] std::string functions(const Json& stack) const;

  /// The waiting charged to holders whose stack of the given kind has `function` in it.
  [[nodiscard]] double blame(const Json& lock, const std::string& function,
                             const std::string& stack = "acquired_at") const;
};

/// What a test waits for in the figures of a running program.
using Sight = std::function<bool(const Report&)>;

/// A process that a test has started. It is killed if the test does not wait for it.
class Child {
 public:
  Child(const Command& command, const Variables& variables, const std::filesystem::path& directory);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Also waits for the ends of its output, and so for a reporter that outlives it.
  Outcome finish();

 private:
  pid_t pid_;
  std::array<int, 2> pipes_{};
};

class EndToEnd : public ::testing::Test {
 protected:
  EndToEnd();
  ~EndToEnd() override;

  Outcome native(const Command& command, const Variables& variables = {});
  Outcome preloaded(const Command& command, Variables variables = {});
  Profiled profile(const Command& command, Variables variables = {});
  Outcome mutrace(Command arguments, const Variables& variables = {});

  /// Runs a scenario, and keeps its profile in the file `name`.
  Profiled save(const std::string& name, const Command& command, const Variables& variables = {});

  /// What `mutrace report --format=json` makes of these arguments.
  Profiled reported(Command arguments);

  /// Profiles a scenario, and keeps it in each of its states until that sight has been seen.
  /// `before` is a command that becomes the rest. The profile is also in the file `saved`.
  Profiled until_seen(const Command& command, const std::vector<Sight>& sights,
                      const Command& before = {}, const Variables& variables = {},
                      const std::string& profiler = kCommand);

  /// Saves the profile of one of tests/captures in the file `name`.
  Profiled stored(const std::string& capture, const std::string& name);

  /// As profile(). It expects the recorder's own blame to sum to each lock's waiting, which a
  /// profile's always does.
  Profiled fully_blamed(const Command& command);

  /// Starts a scenario of the program `stepped`, and returns at its first step.
  std::unique_ptr<Child> start_stepped(Command arguments, Variables variables = {});
  void await_step();
  void end_step() const { std::filesystem::remove(path("step")); }
  void next_step() {
    end_step();
    await_step();
  }

  /// Lets a user without privileges run the product and `stepped`, from copies in the test's
  /// directory. As root, the result goes before a command to make that user `nobody`.
  Command unprivileged();

  void write(const std::string& name, const std::string& text) const;

  /// Expects the same output and status as from a native run, and returns the preloaded run.
  Outcome expect_same_as_native(const Command& command, const Variables& variables = {});

  /// The files in the test's directory whose names begin so. TMPDIR points there too.
  [[nodiscard]] std::vector<std::filesystem::path> files(const std::string& prefix) const;

  [[nodiscard]] std::string path(const std::string& name) const { return directory_ / name; }

 private:
  std::filesystem::path directory_;
};

template <typename Parameter>
class EndToEndWith : public EndToEnd, public ::testing::WithParamInterface<Parameter> {};

/// Expects the figures in `expected` of a lock, whatever else it has.
void expect_figures(const Json& lock, const Json& expected);

/// A report that has none of the ways of saying that locks are not at fault.
MATCHER(IsNoAllClear, "") {
  return ExplainMatchResult(
      Not(ContainsRegex("no contention|No thread waited|did not hold this run back")), arg,
      result_listener);
}

/// For a time that has taken at least `least`, and lay within one that the program has measured.
/// The slack is for the rate of the recorder's clock, and for the cost of reading that.
MATCHER_P2(IsBetween, least, most, "") {
  return static_cast<double>(arg) >= 0.995 * least && static_cast<double>(arg) <= 1.005 * most;
}

MATCHER_P2(IsWithin, fraction, expected, "") {
  return std::abs(static_cast<double>(arg) - expected) <= fraction * expected;
}

}  // namespace mutrace::test
