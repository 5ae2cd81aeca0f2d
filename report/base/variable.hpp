#pragma once

#include <cstdlib>
#include <string>

namespace mutrace {

/// One of our own environment; empty if it is not set.
inline std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace mutrace
