#include "report/analysis/comparable.hpp"

#include <algorithm>
#include <set>

#include "report/analysis/comparison.hpp"
#include "report/analysis/join_rows.hpp"

namespace mutrace {
namespace {

/// An older release has a row for each path, where a newer one has joined them.
void group_alike(std::vector<Profile>& profiles) {
  const auto has_paths = [](const Profile& profile) {
    return std::ranges::any_of(profile.locks, [](const Lock& lock) { return !lock.paths.empty(); });
  };
  if (std::ranges::none_of(profiles, has_paths)) return;
  for (Profile& profile : profiles) {
    if (!has_paths(profile)) regroup(profile);
  }
}

/// A lock that is asked for by its name in one run is meant in all, whatever it is called there.
std::vector<Narrowing> narrowings_for(const std::vector<Profile>& profiles, std::size_t runs_before,
                                      const Narrowing& asked) {
  std::vector<Narrowing> narrowings(profiles.size(), asked);
  if (asked.locks.empty()) return narrowings;
  std::deque<Run> runs;
  std::vector<std::set<std::string>> named;
  for (Profile profile : profiles) {
    runs.emplace_back(profile, 0);
    narrow(profile, {asked.locks});
    std::set<std::string>& names = named.emplace_back();
    for (const Lock& lock : profile.locks) names.insert(lock.name);
  }
  const Comparison paired(std::move(runs), runs_before);
  for (const Change& change : paired.changes) {
    std::vector<std::pair<std::size_t, std::string>> missed;
    bool is_meant = false;
    for (std::size_t run = 0; run < profiles.size(); ++run) {
      const Lock* const lock = paired.lock_in(run, change);
      if (lock == nullptr) continue;
      is_meant |= named[run].contains(lock->name);
      if (!named[run].contains(lock->name)) missed.emplace_back(run, lock->name);
    }
    if (!is_meant) continue;
    for (const auto& [run, name] : missed) narrowings[run].locks.push_back(name);
  }
  return narrowings;
}

}  // namespace

void make_comparable(std::vector<Profile>& profiles, std::size_t runs_before,
                     const Narrowing& asked) {
  group_alike(profiles);
  const std::vector<Narrowing> narrowings = narrowings_for(profiles, runs_before, asked);
  for (std::size_t run = 0; run < profiles.size(); ++run) narrow(profiles[run], narrowings[run]);
}

}  // namespace mutrace
