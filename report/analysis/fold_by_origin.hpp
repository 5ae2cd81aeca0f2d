#pragma once

#include <cstddef>

#include "report/capture/snapshot.hpp"
#include "report/symbols/code_names.hpp"

namespace mutrace {

/// Turns the recorder's groups into rows of one origin each, and ranks them. A static lock
/// keeps its own row and gets a first name; the others fold by origin; unused ones are dropped.
///
/// Origins that differ in address may still be the same source lines, as in an unrolled loop. That
/// is looked into for the `refined` busiest families of similar origins, since it needs DWARF.
void fold_by_origin(Snapshot& snapshot, CodeNames& symbolizer, std::size_t refined);

}  // namespace mutrace
