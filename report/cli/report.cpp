// mutrace report FILE... | --pid PID

#include "report/cli/present.hpp"
#include "report/cli/results.hpp"
#include "report/live/live_process.hpp"
#include "report/rows/merge_processes.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {
namespace {

using settings::Id;

Report saved_profile(const Options& options, Gate& gate) {
  if (options.operands.size() == 1) return gate.read(options.operands[0]);
  for (auto path = options.operands.begin(); path != options.operands.end(); ++path) {
    if (std::find(options.operands.begin(), path, *path) != path)
      say(*path + " is given twice, and so counts twice");
  }
  Merger merger;
  for (const std::string& path : options.operands) merger.add(gate.read(path));
  return report_on(std::move(merger).finish());
}

Report live_profile(pid_t pid, const Options& options, const std::string& source,
                    std::optional<Defaults> only_for) {
  const bool has_interval = options.values().given(Id::duration);
  LiveProcess process(pid);
  Reading latest;
  if (has_interval) {
    require_writable(options);
    require_timeline_if_wanted(process.snapshot(&latest), options, source);
    watch_for(process, Nanoseconds(options.values().number(Id::duration)));
  }
  Progress progress(STDERR_FILENO, "making the report");
  return process.profile_of(process.snapshot(has_interval ? &latest : nullptr), options.values(),
                            only_for, &progress);
}

}  // namespace

int report_command(const Options& options) {
  const std::optional<std::string> pid = options.last(FlagId::pid);
  if (pid.has_value() == !options.operands.empty()) {
    throw UsageError(pid ? "give saved profiles or --pid, not both"
                         : "report needs a saved profile, or --pid");
  }
  if (!pid && options.values().given(Id::duration)) throw UsageError("--duration needs --pid");
  const std::string source = pid ? "process " + *pid : options.operands[0];
  return present(options, source, [&](Gate& gate, std::optional<Defaults> only_for) {
    return pid ? live_profile(parse_process(*pid), options, source, only_for)
               : saved_profile(options, gate);
  });
}

}  // namespace mutrace
