#include "report/analysis/blame.hpp"

#include <algorithm>
#include <map>

#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// A hold that was not timed has only the call for its stack at acquisition.
bool is_bare_call(const Snapshot& snapshot, StackId stack) {
  return snapshot.addresses(stack).size() == 1;
}

layout::Frame call_in(const Snapshot& snapshot, StackId stack) {
  return stack == StackId::unknown ? layout::Frame{} : snapshot.addresses(stack).front();
}

/// A bare call and a whole stack that start alike, and have the same release, are the same code.
std::vector<Holder> holders_with_release(const Snapshot& snapshot, const Snapshot::Group& group) {
  std::map<std::pair<layout::Frame, StackId>, std::vector<StackId>> whole_stacks;
  for (const auto& [stacks, blame] : group.blame) {
    if (!is_bare_call(snapshot, stacks.first)) {
      whole_stacks[{call_in(snapshot, stacks.first), stacks.second}].push_back(stacks.first);
    }
  }
  std::map<std::pair<StackId, StackId>, Holder> holders;
  for (const auto& [stacks, blame] : group.blame) {
    auto [acquired_at, released_at] = stacks;
    if (released_at == StackId::unknown) continue;
    const std::vector<StackId>& alike = whole_stacks[{call_in(snapshot, acquired_at), released_at}];
    if (is_bare_call(snapshot, acquired_at) && alike.size() == 1) acquired_at = alike[0];
    Holder& holder = holders[{acquired_at, released_at}];
    holder = {released_at, acquired_at, holder.count + blame.count, holder.wait + blame.total};
  }
  std::vector<Holder> list;
  list.reserve(holders.size());
  for (const auto& [stacks, holder] : holders) list.push_back(holder);
  return list;
}

/// A chain of wakes can lead through other locks, so an earlier waker must be known for this one.
void add_passed_on(const Snapshot::Group& group, std::vector<Holder>& holders) {
  std::map<StackId, Holder*> by_release;
  for (Holder& holder : holders) {
    Holder*& heaviest = by_release[holder.stack];
    if (heaviest == nullptr || holder.wait > heaviest->wait) heaviest = &holder;
  }
  for (const auto& [stacks, wait] : group.passed_on) {
    auto heir = by_release.find(stacks.first);
    if (heir == by_release.end()) heir = by_release.find(stacks.second);
    if (heir != by_release.end()) heir->second->wait += wait;
  }
}

void add_unseen_waiting(const Snapshot& snapshot, const Snapshot::Group& group,
                        std::vector<Holder>& holders) {
  std::map<StackId, std::vector<std::size_t>> by_stack;
  std::map<layout::Frame, std::vector<std::size_t>> by_call;
  std::vector<Nanoseconds> weights;
  for (std::size_t i = 0; i < holders.size(); ++i) {
    by_stack[holders[i].acquired_at].push_back(i);
    by_call[call_in(snapshot, holders[i].acquired_at)].push_back(i);
    weights.push_back(holders[i].wait + Nanoseconds(1));
  }
  for (const auto& [stacks, blame] : group.blame) {
    const auto [acquired_at, released_at] = stacks;
    if (released_at != StackId::unknown) continue;
    const std::vector<std::size_t>& heirs = is_bare_call(snapshot, acquired_at)
                                                ? by_call[call_in(snapshot, acquired_at)]
                                                : by_stack[acquired_at];
    if (heirs.empty()) holders.push_back({StackId::unknown, acquired_at, blame.count, blame.total});
    Nanoseconds whole{};
    for (const std::size_t heir : heirs) whole += weights[heir];
    for (const std::size_t heir : heirs) {
      holders[heir].wait += scaled(blame.total, share_of(weights[heir], whole));
    }
  }
}

void add_holder_without_release(std::vector<Holder>& holders, StackId acquired_at,
                                Nanoseconds wait) {
  auto found = std::ranges::find_if(holders, [&](const Holder& holder) {
    return holder.stack == StackId::unknown && holder.acquired_at == acquired_at;
  });
  if (found == holders.end()) found = holders.insert(found, {StackId::unknown, acquired_at, 0, {}});
  found->wait += wait;
  if (acquired_at != StackId::unknown) ++found->count;
}

/// What an open wait is owed is in the program's memory, so it is whatever is missing here.
void add_open_waits(const Snapshot::Group& group, Nanoseconds waited,
                    std::vector<Holder>& holders) {
  Nanoseconds open{};
  for (const auto& [stack, wait] : group.open_blame) open += wait;
  const Nanoseconds missing = std::min(open, waited - std::min(waited, total_wait(holders)));
  for (const auto& [stack, wait] : group.open_blame) {
    add_holder_without_release(holders, stack, scaled(missing, share_of(wait, open)));
  }
}

void make_sum_exact(std::vector<Holder>& holders, Nanoseconds waited) {
  constexpr double kRounding = 0.001;
  if (const Nanoseconds total = total_wait(holders); total > waited) {
    for (Holder& holder : holders) holder.wait = scaled(holder.wait, share_of(waited, total));
  } else if (share_of(waited - total, waited) > kRounding) {
    add_holder_without_release(holders, StackId::unknown, waited - total);
  }
  std::erase_if(holders, [](const Holder& holder) { return holder.wait == Nanoseconds{}; });
  std::ranges::stable_sort(holders, std::greater{}, &Holder::wait);
  if (!holders.empty()) holders[0].wait += waited - total_wait(holders);
}

void add_mean_holds(const Snapshot& snapshot, const Snapshot::Group& group,
                    std::vector<Holder>& holders) {
  std::map<layout::Frame, Histogram::Bin> by_call;
  for (const auto& [stack, holds] : group.holds_from) add(by_call[call_in(snapshot, stack)], holds);
  for (Holder& holder : holders) {
    const auto own = group.holds_from.find(holder.acquired_at);
    const Histogram::Bin holds =
        own == group.holds_from.end() || is_bare_call(snapshot, holder.acquired_at)
            ? by_call[call_in(snapshot, holder.acquired_at)]
            : own->second;
    holder.mean_hold = mean_of(holds.total, holds.count);
  }
}

}  // namespace

std::vector<Holder> settle_blame(const Snapshot& snapshot, const Snapshot::Group& group,
                                 Nanoseconds waited) {
  std::vector<Holder> holders = holders_with_release(snapshot, group);
  add_passed_on(group, holders);
  add_unseen_waiting(snapshot, group, holders);
  add_open_waits(group, waited, holders);
  make_sum_exact(holders, waited);
  add_mean_holds(snapshot, group, holders);
  return holders;
}

}  // namespace mutrace
