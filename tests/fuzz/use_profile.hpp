#pragma once

#include <string>

#include "report/analysis/findings.hpp"
#include "report/analysis/merge_processes.hpp"
#include "report/analysis/narrow.hpp"
#include "report/render/diff.hpp"
#include "report/saved/json.hpp"
#include "report/saved/profile_file.hpp"

namespace mutrace::test {

inline void render_in_every_format(const Profile& profile) {
  const settings::Values defaults;
  for (std::string_view names = settings::describe(settings::Id::format).choices; !names.empty();) {
    format_named(take_until(names, ' ')).render(profile, {defaults});
  }
}

/// Takes any bytes through all that the commands do with a saved profile. False if they are
/// refused.
inline bool use_profile(std::string bytes) {
  Profile profile;
  try {
    profile = decode_profile(std::move(bytes), 16 << 20);
  } catch (const BadProfile&) {
    return false;
  }
  make_findings(profile);
  render_in_every_format(profile);
  if (!can_add_up({&profile, &profile})) return true;
  Merger merger;
  merger.add(profile);
  merger.add(profile);
  Profile merged = std::move(merger).finish();
  narrow(merged, {{"*"}, {}, {"r"}});
  render_in_every_format(merged);
  narrow(merged, {{}, {"w"}, {}});
  std::deque<Run> runs;
  for (const Profile* const run : {&profile, &merged, &profile}) runs.emplace_back(*run, 0);
  const Comparison comparison(std::move(runs), 1);
  render_diff_json(comparison, {settings::Values()});
  render_diff_html(comparison, {settings::Values()});
  return true;
}

}  // namespace mutrace::test
