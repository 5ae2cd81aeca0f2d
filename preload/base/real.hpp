#pragma once

// The definitions that ours stand in front of.

#include <dlfcn.h>
#include <link.h>

namespace mutrace {

/// The loader's entry for the program or library at `address`, or null. Takes no lock.
inline const link_map* library_at(const void* address) {
  dl_find_object found;
  return _dl_find_object(const_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

/// One entry of a table that the linker puts together, so that each file declares its own.
struct alignas(32) RealSymbol {
  void* address;
  const char* name;
  /// For a function whose old version has other code. Before glibc 2.36, dlsym gave the old one.
  const char* old_version;
  const char* version;

  /// Resolves this one and then all others, since a later dlsym could deadlock against a
  /// constructor that joins its thread. Should dlsym lock, that call finds its own entry first.
  void resolve();

  /// False if another library stands between us and glibc, and so must see every call.
  [[nodiscard]] bool is_glibcs();
};

template <typename Signature>
struct Real;

template <typename Result, typename... Arguments>
struct Real<Result(Arguments...)> : RealSymbol {
  [[gnu::always_inline]] Result operator()(Arguments... arguments) {
    if (address == nullptr) [[unlikely]] {
      resolve();
    }
    return resolved(arguments...);
  }
  /// For the quick path, which opens only after the table has been resolved.
  [[gnu::always_inline]] Result resolved(Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(address)(arguments...);
  }
};

template <typename Result, typename... Arguments>
Real<Result(Arguments...)> real_type_of(Result (*)(Arguments...));

}  // namespace mutrace

#define MUTRACE_REAL_TYPE(name) decltype(::mutrace::real_type_of(name))

/// Defines `real_NAME`. The other arguments, if any, are the old and the current version.
#define MUTRACE_REAL(name, ...)                                                               \
  [[gnu::section("mutrace_real"), gnu::used]] constinit MUTRACE_REAL_TYPE(name) real_##name { \
    { nullptr, #name, __VA_ARGS__ }                                                           \
  }
