// mutrace attach PID

#include "report/cli/present.hpp"
#include "report/cli/results.hpp"
#include "report/live/attached_process.hpp"

namespace mutrace {

int attach_command(const Options& options) {
  using settings::Id;
  constexpr std::chrono::seconds kUsualLength{10};
  const pid_t pid = process_operand(options);
  const settings::Values settings = options.values();
  if (!settings.enabled(Id::sample_rate))
    throw UsageError("attach has only samples to go by, so --sample-rate cannot be 0");
  return present(options, "process " + std::to_string(pid),
                 [&](Gate& /*gate*/, std::optional<Defaults> only_for) {
                   require_writable(options);
                   AttachedProcess process(pid, settings);
                   watch_for(process, settings.given(Id::duration)
                                          ? Nanoseconds(settings.number(Id::duration))
                                          : kUsualLength);
                   process.settle();
                   Progress progress(STDERR_FILENO, "making the report");
                   return process.profile_of(process.snapshot(), settings, only_for, &progress);
                 });
}

}  // namespace mutrace
