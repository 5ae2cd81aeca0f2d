#pragma once

// The definitions that ours stand in front of, and those of glibc's that we use ourselves.

#include <cstdint>

namespace mutrace {

/// One entry of a table that the linker puts together, so that each file declares its own.
struct alignas(32) RealSymbol {
  /// Whose definition it is: the one that would be used without us, glibc's whatever stands in
  /// front of it, or the first of all, as for a variable of which the program may have the copy.
  enum class From : std::uint8_t { next, glibc, first };

  void* address;
  const char* name;
  From from;

  /// Fills in the whole table. Takes no lock and allocates nothing.
  static void resolve();

  /// False if this glibc is too old to have it.
  [[nodiscard]] bool exists() const {
    if (address == nullptr) resolve();
    return address != nullptr;
  }

  /// False if another library stands between us and glibc, and so must see every call.
  [[nodiscard]] bool is_glibcs() const;
};

template <typename Signature>
struct Real;

template <typename Result, typename... Arguments>
struct Real<Result(Arguments...)> : RealSymbol {
  [[gnu::always_inline]] Result operator()(Arguments... arguments) const {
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

/// Goes before the definition of an entry of the table.
#define MUTRACE_IN_TABLE [[gnu::section("mutrace_real"), gnu::used]] constinit

/// Defines `real_NAME`.
#define MUTRACE_REAL(name)                               \
  MUTRACE_IN_TABLE MUTRACE_REAL_TYPE(name) real_##name { \
    { nullptr, #name }                                   \
  }
