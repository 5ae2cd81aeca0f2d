#pragma once

#include <link.h>

#include <array>
#include <cstdint>

#include "preload/common/shared.hpp"

namespace mutrace {

/// A real function of a library that the program may load late, privately, twice over or never.
/// So it is looked up for each calling library, at its first call.
class LateSymbol {
 public:
  /// What a call from `caller` would have reached without us. Null if nothing defines `name`, which
  /// is no member so that this takes no room in the file. While `nothing_was_unloaded`, the
  /// program's own calls need no look at the loader's tables.
  void* address_for(const char* name, const void* caller, bool nothing_was_unloaded) {
    void* const known = for_program_.acquire();
    const bool is_programs =
        known != nullptr &&
        reinterpret_cast<std::uintptr_t>(caller) - program_start_.load() < program_size_.load();
    return is_programs && nothing_was_unloaded ? known : search(name, caller);
  }

 private:
  /// Immutable once `address` is set.
  struct Binding {
    Shared<void*> address;
    const link_map* caller;
    const link_map* definer;
  };

  void* search(const char* name, const void* caller);

  Shared<void*> for_program_{};
  Shared<std::uintptr_t> program_start_{};
  Shared<std::uintptr_t> program_size_{};
  std::array<Binding, 32> bindings_{};
  Shared<unsigned> used_{};
};

}  // namespace mutrace
