#pragma once

// What a function without a name does with locks, as far as its calls tell.

#include <cstdint>
#include <string_view>

#include "report/symbols/unwinder.hpp"

namespace mutrace {

/// `other` is any further call that the library stands in front of, such as a condition wait.
enum class LockCall { none, takes, releases, initializes, other };

LockCall lock_call_named(std::string_view symbol);

/// Whether the function at `start` is small, and calls one sort of lock function and no other. One
/// that both takes and releases has a critical section of its own.
bool only_wraps_a_lock(ElfImage& image, const UnwindTables& tables, std::uint64_t start);

/// Whether the latest call before `address` in its function that takes or releases an rwlock takes
/// one for reading, by itself or through a wrapper.
bool is_after_read_lock(ElfImage& image, const UnwindTables& tables, std::uint64_t address);

}  // namespace mutrace
