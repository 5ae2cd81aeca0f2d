// mutrace pause PID, and mutrace resume PID

#include <fmt/format.h>

#include "report/cli/results.hpp"
#include "report/live/live_process.hpp"

namespace mutrace {
namespace {

int set_paused(const Options& options, bool is_paused) {
  const pid_t pid = process_operand(options);
  if (!LiveProcess(pid, LiveProcess::Access::write).set_paused(is_paused)) {
    say(fmt::format("process {} was {} already", pid, is_paused ? "paused" : "recording"));
  }
  return 0;
}

}  // namespace

int pause_command(const Options& options) { return set_paused(options, true); }
int resume_command(const Options& options) { return set_paused(options, false); }

}  // namespace mutrace
