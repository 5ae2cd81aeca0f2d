#pragma once

// From a saved profile back to addresses, so that what names a run can name it too.

#include <cstdint>
#include <map>
#include <string>

#include "report/capture/snapshot.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

/// Tells `symbolizer` of the profile's modules. Returns the numbers of those that it knows more of
/// than the profile does, by their paths.
std::map<std::string, std::uint32_t> find_better_symbols(const Profile& profile,
                                                         Symbolizer& symbolizer);

/// The rows must have one origin each. They keep their figures and holders.
Snapshot as_snapshot(Profile profile, Symbolizer& symbolizer,
                     const std::map<std::string, std::uint32_t>& gaining);

}  // namespace mutrace
