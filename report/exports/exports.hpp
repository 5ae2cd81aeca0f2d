#pragma once

// The formats that are for other programs.

#include "report/compare/comparison.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {

std::string render_pprof(const Report& profile, const RenderOptions& options);
std::string render_folded(const Report& profile, const RenderOptions& options);
std::string render_timeline(const Report& profile, const RenderOptions& options);
std::string render_diff_json(const Comparison& comparison, const RenderOptions& options);

/// Calls `visit` on each row and each of its whole stacks, in the view that the settings ask for.
void for_each_stack(const Profile& profile, const settings::Values& settings, const auto& visit) {
  const auto view = static_cast<View>(settings.number(settings::Id::view));
  const Table table{settings, Defaults::unlimited};
  if (view == View::sleepers) {
    for (const Sleep* const sleep : table.sleep(profile.sleeps)) {
      for (const Place& place : waiting_stacks(profile, *sleep)) visit(*sleep, place);
    }
    return;
  }
  for (const Lock* const lock : table.locks(profile.locks).shown) {
    for (const Place& place : whole_stacks(profile, *lock, view)) visit(*lock, place);
  }
}

}  // namespace mutrace
