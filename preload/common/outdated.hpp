#pragma once

// A run that crashes or takes no lock leaves the profile of the run before it in place, and a gate
// must not judge that. To remove it would lose it. So a run begins by giving it this time of
// modification, which needs no second file, and which every file system can keep.

#include <sys/stat.h>

#include <array>
#include <ctime>

#include "preload/common/settings/values.hpp"

namespace mutrace {

/// 3 January 1980.
inline constexpr std::time_t kOutdatedSeconds = 315'705'642;
/// For utimensat().
inline constexpr std::array<timespec, 2> kOutdatedTimes{{{0, UTIME_OMIT}, {kOutdatedSeconds, 0}}};

/// The attribute in which a file has the id of the first process of the run that wrote it.
inline constexpr const char* kRunAttribute = "user.mutrace.run";

inline constexpr std::array kProfileFiles{settings::Id::output, settings::Id::save,
                                          settings::Id::recording};

/// Whether one of those settings names a file that a gate can read.
inline bool names_profile(const settings::Values& values, settings::Id id) {
  using settings::Id;
  return values.given(id) && !settings::descriptor_named_by(values.text(id)) &&
         (id != Id::output || values.text(Id::format) == "json");
}

}  // namespace mutrace
