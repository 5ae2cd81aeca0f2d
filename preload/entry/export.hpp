#pragma once

#include <cstdint>

#include "preload/base/glibc.hpp"

/// Marks a function that the library exports.
#define MUTRACE_EXPORT extern "C" [[gnu::visibility("default")]]

/// The address that the enclosing function returns to.
#define MUTRACE_CALLER() \
  reinterpret_cast<std::uintptr_t>(__builtin_extract_return_addr(__builtin_return_address(0)))
