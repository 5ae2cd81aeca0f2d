#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "report/cli/commands.hpp"
#include "report/rows/narrow.hpp"

namespace mutrace {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  const Command* command = &kRun;
  std::map<settings::Id, std::string> settings;
  /// The values of each flag that was given, in order.
  std::map<FlagId, std::vector<std::string>> flags;
  /// For a run, all from the first argument that is no option on.
  std::vector<std::string> operands;

  /// Views of `settings`. The environment has no say: an exported MUTRACE_OUTPUT is for programs.
  [[nodiscard]] settings::Values values() const;

  [[nodiscard]] std::optional<std::string> last(FlagId id) const;
  [[nodiscard]] std::optional<Nanoseconds> time(FlagId id) const;
  [[nodiscard]] Narrowing narrowing() const;
};

/// Throws UsageError, which names the bad flag or value and the choices. `options.command` is right
/// even then.
void parse_options(const std::vector<std::string>& arguments, Options& options);

/// A whole number from 1 up. Throws UsageError, which says that `text` is not `what`.
int parse_positive(const std::string& text, std::string_view what);

/// The process that `text` gives the id of.
pid_t parse_process(const std::string& text);

/// The same for a command's one operand.
pid_t process_operand(const Options& options);

/// With a null at the end, as exec and getopt take them.
std::vector<char*> pointers_to(std::vector<std::string>& arguments);

}  // namespace mutrace
