#pragma once

#include <cstdint>

#include "report/base/descriptor.hpp"
#include "report/symbols/calls.hpp"

namespace mutrace {

/// Makes a file of the module that is loaded at `base`, for when an upgrade has taken its own away.
/// It has the code, the unwind tables, the build id and the exported names. Empty on failure.
Descriptor copy_from_memory(std::uint64_t base, const ReadBytes& read);

bool is_copy_from_memory(const Descriptor& file);

}  // namespace mutrace
