#include "report/model/adding.hpp"
#include "report/names/namer.hpp"

namespace mutrace {
namespace {

/// The recorder charges waiting to what it knows at the time. That may be both ends of a hold, or
/// one of them, or so far nothing.
class Blame {
 public:
  Blame(const Snapshot& snapshot, Group& row)
      : snapshot_(snapshot), row_(row), holders_(row.holders) {}

  /// A bare call and a whole stack that start alike, and have the same release, are the same code.
  void add_whole_holds() {
    std::map<std::pair<layout::Frame, StackId>, std::vector<StackId>> whole_stacks;
    for (const auto& [stacks, blame] : row_.blame) {
      if (!is_bare_call(stacks.first))
        whole_stacks[{call_in(stacks.first), stacks.second}].push_back(stacks.first);
    }
    Group::ByStacks<Histogram::Bin> holds;
    for (const auto& [stacks, blame] : row_.blame) {
      const auto [acquired_at, released_at] = stacks;
      if (released_at == StackId::unknown) continue;
      const std::vector<StackId>& alike = whole_stacks[{call_in(acquired_at), released_at}];
      const bool is_known = is_bare_call(acquired_at) && alike.size() == 1;
      add(holds[{is_known ? alike[0] : acquired_at, released_at}], blame);
    }
    for (const auto& [stacks, blame] : holds)
      holders_.push_back({stacks.second, stacks.first, blame.count, blame.total});
  }

  /// What has one end goes to the holds with that end. For a release that is the heaviest: a chain
  /// of wakes can lead through other locks, so an earlier waker must be known for this one. For an
  /// acquisition it is all in proportion: it is the time that they did not see, such as a waking.
  void add_single_ends() {
    std::map<StackId, std::size_t> by_release;
    std::map<StackId, std::vector<std::size_t>> by_stack;
    std::map<layout::Frame, std::vector<std::size_t>> by_call;
    for (std::size_t i = 0; i < holders_.size(); ++i) {
      std::size_t& heaviest = by_release.try_emplace(holders_[i].stack, i).first->second;
      if (holders_[i].wait > holders_[heaviest].wait) heaviest = i;
      by_stack[holders_[i].acquired_at].push_back(i);
      by_call[call_in(holders_[i].acquired_at)].push_back(i);
    }
    for (const auto& [stacks, wait] : row_.passed_on) {
      const auto heir =
          by_release.find(by_release.contains(stacks.first) ? stacks.first : stacks.second);
      if (heir != by_release.end()) holders_[heir->second].wait += wait;
    }
    const std::vector<Holder> before = holders_;
    for (const auto& [stacks, blame] : row_.blame) {
      const auto [acquired_at, released_at] = stacks;
      if (released_at != StackId::unknown) continue;
      const auto& heirs =
          is_bare_call(acquired_at) ? by_call[call_in(acquired_at)] : by_stack[acquired_at];
      if (heirs.empty()) holders_.push_back({{}, acquired_at, blame.count, blame.total});
      Nanoseconds whole(heirs.size());
      for (const std::size_t heir : heirs) whole += before[heir].wait;
      for (const std::size_t heir : heirs)
        holders_[heir].wait +=
            scaled(blame.total, share_of(before[heir].wait + Nanoseconds(1), whole));
    }
  }

  /// What open waits are owed is in the program's memory, so it is whatever is missing here. What
  /// is missing beyond that has no place.
  void add_the_rest() {
    const Nanoseconds waited = row_.wait();
    Nanoseconds open{};
    for (const auto& [stack, wait] : row_.open_blame) open += wait;
    const Nanoseconds missing = std::min(open, less(waited, total_wait(holders_)));
    for (const auto& [stack, wait] : row_.open_blame)
      add_unreleased(stack, scaled(missing, share_of(wait, open)));
    constexpr double kRounding = 0.001;
    if (const Nanoseconds total = total_wait(holders_); total > waited) {
      for (Holder& holder : holders_) holder.wait = scaled(holder.wait, share_of(waited, total));
    } else if (share_of(waited - total, waited) > kRounding) {
      add_unreleased(StackId::unknown, waited - total);
    }
    std::erase_if(holders_, [](const Holder& holder) { return holder.wait == Nanoseconds{}; });
    std::ranges::stable_sort(holders_, std::greater{}, &Holder::wait);
    if (!holders_.empty()) holders_[0].wait += waited - total_wait(holders_);
  }

  void add_mean_holds() {
    std::map<layout::Frame, Histogram::Bin> by_call;
    for (const auto& [stack, holds] : row_.holds_from) add(by_call[call_in(stack)], holds);
    for (Holder& holder : holders_) {
      const auto own = row_.holds_from.find(holder.acquired_at);
      const Histogram::Bin holds = own == row_.holds_from.end() || is_bare_call(holder.acquired_at)
                                       ? by_call[call_in(holder.acquired_at)]
                                       : own->second;
      holder.mean_hold = mean_of(holds.total, holds.count);
    }
  }

 private:
  /// A hold that was not timed has only the call for its stack at acquisition.
  [[nodiscard]] bool is_bare_call(StackId stack) const { return snapshot_.at(stack).size() == 1; }
  [[nodiscard]] layout::Frame call_in(StackId stack) const {
    return stack == StackId::unknown ? layout::Frame{} : snapshot_.at(stack).front();
  }

  void add_unreleased(StackId acquired_at, Nanoseconds wait) {
    auto found = std::ranges::find_if(holders_, [&](const Holder& holder) {
      return holder.stack == StackId::unknown && holder.acquired_at == acquired_at;
    });
    if (found == holders_.end()) found = holders_.insert(found, {{}, acquired_at});
    found->wait += wait;
    if (acquired_at != StackId::unknown) ++found->count;
  }

  const Snapshot& snapshot_;
  const Group& row_;
  std::vector<Holder>& holders_;
};

/// Where CPUs are few, a look takes the one that a woken waiter needs, and so finds a handover
/// where a hold would have begun. The exact blame says how many of those are too many, and their
/// waiting goes to the looks at holds that had just begun.
void correct_handovers(Group& row) {
  using Look = Group::Look;
  Nanoseconds blamed{};
  Nanoseconds behind_holds{};
  for (const auto& [stacks, blame] : row.blame) {
    blamed += blame.total;
    if (stacks.second != StackId::unknown) behind_holds += blame.total;
  }
  for (const auto& [stack, wait] : row.open_blame) blamed += wait;
  std::array<std::vector<Look>, 3> parts;
  auto& [handovers, early, later] = parts;
  std::uint64_t early_looks = 0;
  for (const Look& look : row.looks) {
    const bool is_early = (look.what.call & layout::measure::Inside::kEarly) != 0;
    (look.what.activity == Activity::handover ? handovers
     : is_early                               ? early
                                              : later)
        .push_back(look);
    if (look.what.activity != Activity::handover && is_early) early_looks += look.count;
  }
  const Nanoseconds most = scaled(total_wait(row.looks), 1 - share_of(behind_holds, blamed));
  const Nanoseconds excess = less(total_wait(handovers), most);
  constexpr std::uint64_t kFewestEarly = 10;
  if (early_looks < kFewestEarly) add(early, std::exchange(later, {}));
  if (row.is_recorded_sleep() || early.empty() || excess == Nanoseconds{}) return;
  apportion(handovers, &Look::wait, most);
  apportion(early, &Look::wait, total_wait(early) + excess);
  row.looks.clear();
  for (const std::vector<Look>& part : parts) add(row.looks, part);
}

}  // namespace

void settle_blame(const Snapshot& snapshot, Group& row) {
  for (Holder& holder : row.kept_waiting) {
    const Histogram::Bin holds = row.holds_from[holder.acquired_at];
    holder.mean_hold = mean_of(holds.total, holds.count);
  }
  if (row.kind == Kind::barrier || row.wait() == Nanoseconds{}) return;
  Blame blame(snapshot, row);
  blame.add_whole_holds();
  blame.add_single_ends();
  blame.add_the_rest();
  blame.add_mean_holds();
  correct_handovers(row);
}

}  // namespace mutrace
