#pragma once

// The library's side of the LTTng module. LTTng has threads and locks of its own, and the program
// may use it too. None of that is the program's contention, so it stays out of the profile.

#include <cstdint>

#include "preload/state/process.hpp"
#include "preload/trace/events.h"

namespace mutrace::trace {

/// For the library's constructor. Returns why it failed, or null.
const char* load_lttng();

/// At the start of each of the program's threads, where it is safe to allocate.
void prepare_thread_for_lttng();

void emit_to_lttng(int probe, const mutrace_event& event);

bool lies_in_lttng(std::uintptr_t code);

inline bool is_lttng_code(std::uintptr_t code) { return image.uses_lttng && lies_in_lttng(code); }

}  // namespace mutrace::trace
