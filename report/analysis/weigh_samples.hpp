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

/// Makes `lock.inside` of its samples, with at most about `most` entries, unless they are fewer
/// than `fewest`. Adds their stacks.
void weigh_samples(Profile& profile, Lock& lock, std::vector<Snapshot::Sample> samples,
                   const SampleNames& names, std::size_t most,
                   std::uint64_t fewest = kFewestSamples);

/// Leaves one entry of `lock.inside` for each path of lines.
void condense_inside(Profile& profile, Lock& lock);

}  // namespace mutrace
