// mutrace diff BEFORE AFTER

#include "report/render/diff.hpp"

#include <fmt/format.h>

#include "report/cli/results.hpp"
#include "report/output/progress.hpp"
#include "report/output/write.hpp"

namespace mutrace {

int diff_command(const Options& options) {
  using settings::Id;
  if (options.operands.size() != 2)
    throw UsageError("diff needs two saved profiles: before and after");
  const settings::Values settings = options.values();
  const std::string_view format = settings.text(Id::format);
  if (format != "text" && format != "json")
    throw UsageError(fmt::format("diff writes text or json, not {}", format));
  check_files(options);
  const Threshold threshold(options);

  const auto read = [&](const std::string& path) {
    Profile profile = read_profile(path, options);
    require_recorded_time(profile, path);
    narrow(profile, options.narrowing());
    return profile;
  };
  const Profile before = read(options.operands[0]);
  const Profile after = read(options.operands[1]);
  require_locks(options, !before.locks.empty() || !after.locks.empty());
  const Comparison comparison(before, after);
  const std::string output = with_process_id(settings.text(Id::output), after.pid);
  write_result(
      output, format == "json"
                  ? render_diff_json(comparison)
                  : render_diff_text(comparison, {settings, wants_colour(descriptor_for(output))}));

  // A lock that got better must not hide one that got worse, nor many small steps a large one.
  bool is_above = false;
  for (const Change& change : comparison.changes) {
    if (!change.after) continue;
    is_above |= threshold.is_passed_by(
        change.growth(), after,
        fmt::format("the waiting for {} grew by", after[*change.after].name));
  }
  is_above =
      is_above || threshold.is_passed_by(comparison.total.growth(), after, "the waiting grew by");
  return is_above ? kAboveThreshold : 0;
}

}  // namespace mutrace
