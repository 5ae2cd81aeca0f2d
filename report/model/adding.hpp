#pragma once

// Adding up the model's objects, by the rules in their lists of fields.

#include <algorithm>
#include <bit>
#include <compare>
#include <utility>

#include "report/model/row.hpp"

namespace mutrace {

/// Lists are only appended: see combine_lists().
template <typename T>
void add(T& to, const T& from) {
  if constexpr (HasFields<T>) {
    double weight = 0;
    const auto add_member = [&]<typename M>(Field field, M&& sum, const auto& more) {
      using Member = std::remove_cvref_t<M>;
      if constexpr (IsMark<Member>) {
        sum |= more;
      } else if constexpr (std::is_same_v<Member, OfBoth<Nanoseconds>>) {
        if (sum.is_sum) sum.exclusive += more.exclusive;
      } else if constexpr (std::is_same_v<Member, Hex<std::uint64_t>>) {
        if (field.has(kAdds)) sum.value += more.value;
        if (field.has(kLargest)) sum.value = std::max(sum.value, more.value);
      } else if constexpr (std::is_lvalue_reference_v<M>) {
        if (field.has(kAdds | kWeighs)) add(sum, more);
        if constexpr (std::is_integral_v<Member> || std::is_same_v<Member, Nanoseconds>) {
          if (field.has(kLargest)) sum = std::max(sum, more);
        }
        if constexpr (std::is_same_v<Member, Nanoseconds>) {
          if (field.has(kWeighs)) weight = share_of(more, sum);
          if (field.has(kMean)) sum = scaled(sum, 1 - weight) + scaled(more, weight);
        }
      }
    };
    T::fields(add_member, to, from);
  } else if constexpr (IsList<T>) {
    to.insert(to.end(), from.begin(), from.end());
  } else if constexpr (IsMap<T>) {
    for (const auto& [key, value] : from) add(to[key], value);
  } else if constexpr (IsOptional<T>) {
    if (from && to) add(*to, *from);
    if (!to) to = from;
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (to.empty()) to = from;
  } else if constexpr (std::is_same_v<T, bool>) {
    to = to || from;
  } else if constexpr (!std::is_enum_v<T>) {
    to += from;
  }
}

struct Part;
/// Leaves one entry for each stack, thread or lock in each of the lists, the heaviest first.
void combine_lists(Part& part);

/// Changes `field` in proportion, so that it sums to exactly `total`. All zeros count as all ones.
template <typename T, typename Base, typename Number>
void apportion(std::vector<T>& items, Number Base::*field, std::type_identity_t<Number> total) {
  __extension__ using Wide = unsigned __int128;
  const auto raw = [](Number number) { return std::bit_cast<std::uint64_t>(number); };
  Wide whole = 0;
  for (const T& item : items) whole += raw(item.*field);
  Wide seen = 0;
  std::uint64_t given = 0;
  for (T& item : items) {
    seen += whole == 0 ? 1 : raw(item.*field);
    const auto due =
        static_cast<std::uint64_t>(seen * raw(total) / (whole == 0 ? items.size() : whole));
    item.*field = Number(due - std::exchange(given, due));
  }
}

}  // namespace mutrace
