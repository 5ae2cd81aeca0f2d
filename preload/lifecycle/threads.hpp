#pragma once

// How a thread comes by its ledger, and gives it up.

#include "preload/record/call.hpp"

namespace mutrace {

/// Once per program image.
void prepare_threads();

/// A Visit::Admit. Starts the library, the process's recording and the thread's, as needed.
Ledger* admit_thread(std::size_t level);

/// A thread that we saw created calls this before all else, with the ledger claimed for it.
void adopt(Ledger& ledger);

}  // namespace mutrace
