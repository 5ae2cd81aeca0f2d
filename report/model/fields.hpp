#pragma once

// Each type of the model lists its members once, in a static `fields(io, objects...)` that calls
// `io(field, member...)` for each. Saving, loading, checking, adding up and renumbering all follow
// that list, so a new member needs no code in any of them.

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "report/model/units.hpp"

namespace mutrace {

enum FieldRule : unsigned {
  // In a saved profile. With none of these, it is always written, and a file may lack it.
  kRequired = 1 << 0,
  /// Left out when it is empty, zero or false.
  kIfSet = 1 << 1,
  /// Written for other readers. We work it out again.
  kDerived = 1 << 2,
  /// A list that is written and read an item at a time, and one that has code of its own for that.
  kLong = 1 << 3,
  kByHand = 1 << 4,

  // When two objects are added. With none of these, the first one's value stays.
  /// Numbers are summed, flags are or-ed, and lists are appended.
  kAdds = 1 << 5,
  kLargest = 1 << 6,
  /// The entries of a list that agree in all such members become one.
  kIdentifies = 1 << 7,
  /// It adds, and its list is in falling order of it.
  kWeighs = 1 << 8,
  /// A mean, weighted by the member that weighs, which comes before it.
  kMean = 1 << 9,
};

struct Field {
  const char* key;
  unsigned rules = 0;

  [[nodiscard]] bool has(unsigned any) const { return (rules & any) != 0; }
};

/// Saved as text: an address does not always fit in the doubles that many readers use.
template <typename Number>
struct Hex {
  Number& value;
};

/// A time of both modes, saved as their sum or as the larger, and loaded into the exclusive one.
template <typename Time>
struct OfBoth {
  Time& exclusive;
  Nanoseconds shared;
  bool is_sum = false;
};

// Clang 14 needs these spelt out.
template <typename T>
Hex(T&) -> Hex<T>;
template <typename T, typename... Rest>
OfBoth(T&, Rest...) -> OfBoth<T>;

template <typename T>
concept HasFields = requires(T object) {
  T::fields(nullptr, object);
};
template <typename T>
concept IsList = std::is_same_v<T, std::vector<typename T::value_type>>;
template <typename T>
concept IsOptional = std::is_same_v<T, std::optional<typename T::value_type>>;

/// Calls `visit` on each member of type `Wanted`, however deep in `value`.
template <typename Wanted>
void for_each_member(auto& value, const auto& visit) {
  using T = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::is_same_v<T, Wanted>) {
    visit(value);
  } else if constexpr (IsList<T>) {
    for (auto& item : value) for_each_member<Wanted>(item, visit);
  } else if constexpr (IsOptional<T>) {
    if (value) for_each_member<Wanted>(*value, visit);
  } else if constexpr (HasFields<T>) {
    T::fields([&](Field, auto&& member) { for_each_member<Wanted>(member, visit); }, value);
  }
}

}  // namespace mutrace
