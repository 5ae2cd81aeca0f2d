#pragma once

// The way through the stages: capture or load -> name the code -> make rows -> judge.

#include "report/judge/report.hpp"
#include "report/names/name_code.hpp"
#include "report/rows/narrow.hpp"

namespace mutrace {

SymbolOptions symbol_options(const settings::Values& settings, std::optional<Defaults> only_for);

/// See name_code() for `only_for`.
Report report_on(Snapshot snapshot, CodeNames& names, const settings::Values& settings,
                 std::optional<Defaults> only_for);

/// For what has come from saved profiles, with the symbols that `symbolizer` can add.
Report report_on(Parts parts, std::string_view as_lock = "", Symbolizer* symbolizer = nullptr);

Report narrowed(Report report, const Narrowing& narrowing);

/// What the recorder's groups turn out to be.
std::map<GroupId, layout::Standing> standings_in(Snapshot snapshot, CodeNames& names,
                                                 const settings::Values& settings);

}  // namespace mutrace
