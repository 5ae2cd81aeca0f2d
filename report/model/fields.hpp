#pragma once

// Each type of the model lists its members once, in a static `fields(io, objects...)` that calls
// `io(field, member...)` for each. Saving, loading, checking, adding up and renumbering all follow
// that list, so a new member needs no code in any of them.

#include <algorithm>
#include <optional>
#include <string_view>
#include <type_traits>

#include "report/model/figure.hpp"

namespace mutrace {

enum FieldRule : unsigned {
  // In a saved profile. With none of these, it is always written, and a file may lack it.
  kRequired = 1 << 0,
  /// Left out when it is empty, zero or false.
  kIfSet = 1 << 1,
  /// Written for other readers. We work it out again.
  kDerived = 1 << 2,
  /// A list with an item to a line.
  kLong = 1 << 3,

  // When two objects are added. With none of these, the first one's value stays.
  /// Numbers are summed, flags are or-ed, and lists are appended.
  kAdds = 1 << 4,
  kLargest = 1 << 5,
  /// The entries of a list that agree in all such members become one.
  kIdentifies = 1 << 6,
  /// It adds, and its list is in falling order of it.
  kWeighs = 1 << 7,
  /// A mean, weighted by the member that weighs, which comes before it.
  kMean = 1 << 8,
};

struct Field {
  std::string_view key;
  unsigned rules = 0;

  [[nodiscard]] bool has(unsigned any) const { return (rules & any) != 0; }
};

/// Saved as text: an address does not always fit in the doubles that many readers use.
template <typename Number>
struct Hex {
  Number& value;
};

/// A time of both modes, saved as their sum or as the larger, and loaded into the exclusive one.
template <typename Length>
struct OfBoth {
  Length& exclusive;
  Length& shared;
  bool is_sum = false;
};

/// A certainty, saved as whether it is `kWhich`.
template <Certainty kWhich, typename T>
struct Is {
  T& certainty;

  operator bool() const { return certainty == kWhich; }
  void operator|=(bool holds) const {
    if (holds) certainty = std::max(certainty, kWhich);
  }
};
template <typename T>
Is<Certainty::estimated, T> is_estimated(T& certainty) {
  return {certainty};
}
template <typename T>
Is<Certainty::unknown, T> is_unknown(T& certainty) {
  return {certainty};
}

// Clang 14 needs these spelt out.
template <typename T>
Hex(T&) -> Hex<T>;
template <typename T>
OfBoth(T&, T&, bool = false) -> OfBoth<T>;

template <typename T>
concept HasFields = requires(T object) {
  T::fields(nullptr, object);
};
template <typename T>
concept IsList = requires(T list) {
  list.emplace_back();
};
template <typename T>
concept IsMap = requires {
  typename T::mapped_type;
};
template <typename T>
concept IsMark = requires(T mark) {
  mark.operator bool();
  mark.certainty;
};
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
