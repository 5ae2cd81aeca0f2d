#pragma once

#include <link.h>

#include <array>

#include "preload/common/shared.hpp"

namespace mutrace {

/// A real function of a library that the program may load late, privately, twice over or never.
/// So it is looked up for each calling library, at its first call.
class LateSymbol {
 public:
  explicit constexpr LateSymbol(const char* name) : name_(name) {}

  /// What a call from `caller` would have reached without us. Null if nothing defines it.
  void* address_for(const void* caller);

 private:
  /// Immutable once `address` is set.
  struct Binding {
    Shared<void*> address;
    const link_map* caller;
    const link_map* definer;
  };

  const char* name_;
  std::array<Binding, 32> bindings_{};
  Shared<unsigned> used_{};
};

}  // namespace mutrace
