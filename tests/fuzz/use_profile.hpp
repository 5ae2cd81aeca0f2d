#pragma once

#include <string>

#include "report/exports/exports.hpp"
#include "report/html/html_page.hpp"
#include "report/rows/merge_processes.hpp"
#include "report/saved/saved.hpp"
#include "report/stages/formats.hpp"
#include "report/stages/stages.hpp"

namespace mutrace::test {

inline void render_in_every_format(const Report& profile) {
  const settings::Values defaults;
  for (std::string_view names = settings::describe(settings::Id::format).choices; !names.empty();) {
    format_named(take_until(names, ' ')).render(profile, {defaults});
  }
}

/// Takes any bytes through all that the commands do with a saved profile. False if they are
/// refused.
inline bool use_profile(std::string bytes) {
  Report profile;
  try {
    profile = judge(decode_profile(std::move(bytes), 16 << 20));
  } catch (const BadProfile&) {
    return false;
  }
  render_in_every_format(profile);
  if (2 * profile.bulk() >= 0x1p64L) return true;
  Merger merger;
  merger.add(profile);
  merger.add(profile);
  Report merged = narrowed(report_on(std::move(merger).finish(), "r*"), {{"*"}, {}, {"r"}});
  render_in_every_format(merged);
  merged = narrowed(merged, {{}, {"w"}, {}});
  const Comparison comparison({{profile, 0}, {merged, 0}, {profile, 0}}, 1);
  render_diff_json(comparison, {settings::Values()});
  render_diff_html(comparison, {settings::Values()});
  return true;
}

}  // namespace mutrace::test
