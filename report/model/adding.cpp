#include "report/model/adding.hpp"

#include "report/model/profile.hpp"

namespace mutrace {
namespace {

/// By the members that have `rule`.
template <typename T>
std::strong_ordering compare(const T& a, const T& b, FieldRule rule) {
  std::strong_ordering order = std::strong_ordering::equal;
  const auto compare_member = [&](Field field, const auto& first, const auto& second) {
    if (field.has(rule) && std::is_eq(order)) order = first <=> second;
  };
  T::fields(compare_member, a, b);
  return order;
}

template <HasFields T>
void combine(std::vector<T>& items) {
  if (items.size() < 2) return;
  std::ranges::stable_sort(items,
                           [](auto& a, auto& b) { return std::is_lt(compare(a, b, kIdentifies)); });
  std::vector<T> combined;
  for (const T& item : items) {
    if (!combined.empty() && std::is_eq(compare(combined.back(), item, kIdentifies))) {
      add(combined.back(), item);
    } else {
      combined.push_back(item);
    }
  }
  std::ranges::stable_sort(combined,
                           [](auto& a, auto& b) { return std::is_gt(compare(a, b, kWeighs)); });
  items = std::move(combined);
}

/// An address can be that of several locks in turn, so members are not added up.
void combine(std::vector<Lock::Member>& members) {
  constexpr std::size_t kMostMembers = 5;
  std::ranges::stable_sort(members, std::greater{}, &Lock::Member::wait);
  std::vector<Lock::Member> kept;
  for (Lock::Member& member : members) {
    if (kept.size() < kMostMembers && member.wait > Nanoseconds{} &&
        std::ranges::count(kept, member.address, &Lock::Member::address) == 0)
      kept.push_back(std::move(member));
  }
  members = std::move(kept);
}

template <std::totally_ordered T>
void combine(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

void combine_lists(Part& part) {
  const auto combine_member = []<typename M>(Field, M&& member) {
    if constexpr (IsList<std::remove_cvref_t<M>>) combine(member);
  };
  Lock::fields(combine_member, part);
  Waking::fields(combine_member, part);
  combine(part.former_names);
}

}  // namespace mutrace
