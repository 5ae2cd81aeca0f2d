#pragma once

// The third stage: from named parts to the rows that a person thinks of. It needs no symbols, and
// so serves a run and a saved profile alike.

#include "report/model/profile.hpp"

namespace mutrace {

/// Joins the parts that one line makes, names them, and adds a lock's row for the sleep that is in
/// a known lock, or that `as_lock` names as MUTRACE_AS_LOCK does.
void make_rows(Parts& parts, std::string_view as_lock);

/// Works out what each row's holders were doing, and ranks the rows.
Profile finish_rows(Parts parts);

}  // namespace mutrace
