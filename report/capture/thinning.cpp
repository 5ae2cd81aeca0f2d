#include "report/capture/thinning.hpp"

#include <algorithm>
#include <unordered_set>

#include "report/capture/reading.hpp"

namespace mutrace {
namespace {

namespace measure = layout::measure;
using Key = layout::Sum::Key;

/// With so many, a measure's members begin.
std::size_t stacks_in(Key key) {
  if (key.is<measure::Blame>() || key.is<measure::Woken>() || key.is<measure::PassedOn>() ||
      key.is<measure::Across>() || key.is<measure::WokenFrom>())
    return 2;
  return key.is<measure::Waits>() || key.is<measure::FailedTries>() ||
                 key.is<measure::HoldsFrom>() || key.is<measure::Misuses>() ||
                 key.is<measure::LikeTaker>() || key.is<measure::Inside>()
             ? 1
             : 0;
}

void for_each_stack(Key& key, const auto& function) {
  for (std::size_t i = 0; i < stacks_in(key); ++i) {
    Thinning::StackRef stack{};
    std::memcpy(&stack, &key.members[i * sizeof stack], sizeof stack);
    function(stack);
    std::memcpy(&key.members[i * sizeof stack], &stack, sizeof stack);
  }
}

/// The heaviest `most` come first.
std::vector<std::uint32_t> ranked(const auto& weights, std::size_t most) {
  std::vector<std::pair<std::pair<std::int64_t, std::uint64_t>, std::uint32_t>> all;
  all.reserve(weights.size());
  for (const auto& [ref, weight] : weights) all.emplace_back(weight, ~ref);
  std::nth_element(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(most), all.end(),
                   std::greater{});
  std::vector<std::uint32_t> refs;
  refs.reserve(all.size());
  for (const auto& [weight, ref] : all) refs.push_back(~ref);
  return refs;
}

}  // namespace

Thinning::Thinning(ArenaView arena, const Reading* earlier) {
  constexpr std::size_t kAlwaysKept = 16384;
  constexpr std::size_t kArenaBytesForEach = 8 << 10;
  const layout::Header header = arena.header();
  if (header.used.load() < kAlwaysKept * sizeof(layout::Group)) return;
  const std::size_t most = std::max(kAlwaysKept, header.used.load() / kArenaBytesForEach);

  Weights groups;
  Weights stacks;
  const auto heavier = [](std::int64_t& weight, Ticks more) {
    weight = (Ticks{weight} + more).count;
  };
  arena.for_each(header.threads.load(), [&](auto, const layout::Thread& thread) {
    arena.for_each(thread.sites.load(), [&](auto, const layout::Site& site) {
      groups[site.key.group().granules].second += site.acquisitions.load();
    });
    arena.for_each(thread.sums.load(), [&](auto, layout::Sum sum) {
      auto& [time, count] = groups[sum.key.group.granules];
      const bool is_waiting = sum.key.is<measure::Waits>() || sum.key.is<measure::Blame>() ||
                              sum.key.is<measure::Across>();
      if (is_waiting) heavier(time, sum.total.load());
      if (sum.key.is<measure::Misuses>()) heavier(time, Ticks{1});
      for_each_stack(sum.key, [&](StackRef stack) {
        if (is_waiting) heavier(stacks[stack.granules].first, sum.total.load());
        stacks[stack.granules].second += sum.count.load();
      });
    });
    constexpr Ticks kSurelyKept{INT64_MAX >> 16};
    for (const layout::Wait& wait : thread.waits) {
      if (wait.phase.load() != layout::Wait::Phase::none)
        heavier(groups[wait.group.load().granules].first, kSurelyKept);
    }
  });
  if (earlier != nullptr) take_over(arena, *earlier, groups, stacks);
  if (groups.size() > most) fold_groups(arena, groups, most);
  stacks.erase(0);
  if (stacks.size() > most) shorten_stacks(arena, stacks, most);
}

void Thinning::take_over(ArenaView& arena, const Reading& earlier, Weights& groups,
                         Weights& stacks) {
  rest_of_kind_ = earlier.thinning->rest_of_kind_;
  stacks_ = earlier.thinning->stacks_;
  for (const auto& [ref, row] : earlier.thinning->rows_) {
    if (const auto group = arena.read(GroupRef{ref})) fold(*group, row);
    groups.erase(ref);
  }
  for (const auto& [ref, group] : earlier.groups) groups.erase(ref.granules);
  for (const auto& [stack, shorter] : stacks_) stacks.erase(stack);
  for (const auto& sum : earlier.sums) {
    Key key = sum.first;
    for_each_stack(key, [&](StackRef stack) { stacks.erase(stack.granules); });
  }
}

void Thinning::fold(const layout::Group& group, GroupRef row) {
  rows_[group.self.granules] = row;
  Rest& rest = rests[row];
  rest = {rest.groups + 1,
          rest.wall + group.wall.total.load() + Ticks::wrap(group.slept_wall.load())};
}

void Thinning::fold_groups(ArenaView& arena, const Weights& groups, std::size_t most) {
  const std::vector<std::uint32_t> refs = ranked(groups, most);
  std::unordered_set<std::uint32_t> parents;
  for (std::size_t i = 0; i < refs.size(); ++i) {
    const auto group = arena.read(GroupRef{refs[i]});
    if (!group || group->self.granules != refs[i]) continue;
    if (i < most) parents.insert(group->parent.granules);
    // What a futex is for shows only in its own stacks.
    if (i < most || parents.contains(refs[i]) || group->type.kind >= Kind::futex) continue;
    fold(*group, rest_of_kind_.try_emplace(group->type.kind, group->self).first->second);
  }
}

void Thinning::shorten_stacks(ArenaView& arena, const Weights& stacks, std::size_t most) {
  const std::vector<std::uint32_t> refs = ranked(stacks, most);
  std::map<std::vector<layout::Frame>, StackRef> by_frames;
  for (std::size_t i = most; i < refs.size(); ++i) {
    const StackRef ref{refs[i]};
    const auto stack = arena.read(ref);
    if (!stack || stack->depth <= kShortDepth) continue;
    const auto frames = arena.read_array<layout::Frame>(ref.offset() + sizeof *stack, kShortDepth);
    if (by_frames.size() < most) by_frames.try_emplace(frames, StackRef{refs[i] | kShortened});
    const auto alike = by_frames.find(frames);
    stacks_[refs[i]] = alike != by_frames.end() ? alike->second : StackRef{};
  }
}

Thinning::GroupRef Thinning::row_of(GroupRef group) const {
  const auto row = rows_.find(group.granules);
  return row != rows_.end() ? row->second : group;
}

Key Thinning::key_for(Key key) const {
  if (is_empty()) return key;
  key.group = row_of(key.group);
  if (key.is<measure::NestedBlame>())
    return Key::of(key.group,
                   measure::NestedBlame{row_of(key.as<measure::NestedBlame>().waited_for)});
  if ((key.is<measure::MemberWaits>() || key.is<measure::MemberHolds>()) &&
      rests.contains(key.group))
    key.members = {};
  for_each_stack(key, [&](StackRef& stack) {
    if (const auto shorter = stacks_.find(stack.granules); shorter != stacks_.end())
      stack = shorter->second;
  });
  return key;
}

}  // namespace mutrace
