#pragma once

// The second stage: from addresses to frames and variables. It alone asks for symbols, and so it
// also says which sleep is for a lock, and which groups are the same code.

#include "report/capture/snapshot.hpp"
#include "report/model/table_rows.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

/// With `only_for`, stacks and full names are looked up just for what a report with those defaults
/// may show, and for the timeline, since reading DWARF is most of a report's cost. The figures are
/// whole either way.
Parts name_code(Snapshot snapshot, CodeNames& names, const settings::Values& settings,
                std::optional<Defaults> only_for);

/// Gives a saved profile the names that its run would have had with the symbols that `symbolizer`
/// can find by build id. What it knew before stays where there are none.
void add_symbols(Parts& saved, Symbolizer& symbolizer);

}  // namespace mutrace
