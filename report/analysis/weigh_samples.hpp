#pragma once

#include <functional>

#include "report/capture/snapshot.hpp"

namespace mutrace {

/// With fewer, a share could easily be off by 15 points.
inline constexpr std::uint64_t kFewestSamples = 40;

/// What it takes to name the things in a sample.
struct SampleNames {
  std::function<Stack(StackId)> frames_of;
  /// The lock whose row a group is in, or null.
  std::function<const Lock*(Reading::GroupRef)> lock_of;
};

/// The samples of one of a row's groups. Where CPUs are few, a look takes the one that a woken
/// waiter needs, and so finds a handover where a hold would have begun. The exact blame says how
/// many of those are too many, and their waiting goes to the samples of holds that had just begun.
std::vector<Snapshot::Sample> samples_of(const Snapshot::Group& group, const Lock& row);

/// Makes `lock.inside` of its samples, with at most about `most` entries, unless they are fewer
/// than `fewest`. Adds their stacks.
void weigh_samples(Profile& profile, Lock& lock, std::vector<Snapshot::Sample> samples,
                   const SampleNames& names, std::size_t most,
                   std::uint64_t fewest = kFewestSamples);

/// Leaves one entry of `lock.inside` for each path of lines.
void condense_inside(Profile& profile, Lock& lock);

}  // namespace mutrace
