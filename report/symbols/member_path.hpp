#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>

#include "preload/common/kinds.hpp"

namespace mutrace {

/// The way from a variable of `type` to the lock at `offset` in it, such as `.shards[2].guard`.
/// Empty, not an empty string, if the offset is in a large buffer of bytes: that is a heap.
std::optional<std::string> member_path(Dwarf_Die type, std::uint64_t offset, Kind kind);

}  // namespace mutrace
