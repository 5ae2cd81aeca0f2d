#pragma once

#include <map>
#include <optional>

#include "preload/common/settings/values.hpp"
#include "report/analysis/table_rows.hpp"
#include "report/capture/snapshot.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

SymbolOptions symbol_options(const settings::Values& settings, std::optional<Defaults> only_for);

/// What the recorder's groups have turned out to be.
using Standings = std::map<Reading::GroupRef, layout::Standing>;

/// Folds, ranks and names a snapshot's locks, and settles their blame.
///
/// With `only_for`, stacks and full names are looked up just for what a report with those defaults
/// will show, and for the timeline, since reading DWARF is most of a report's cost. The figures are
/// whole either way.
Profile build_profile(Snapshot snapshot, CodeNames& symbolizer, const settings::Values& settings,
                      std::optional<Defaults> only_for, Standings* standings = nullptr);

/// Makes of a saved profile what its run would have, given the symbols that `symbolizer` can find
/// by build id. What it knew before stays where there are none. The caller must make the findings.
void add_symbols(Profile& profile, Symbolizer& symbolizer, const settings::Values& settings);

}  // namespace mutrace
