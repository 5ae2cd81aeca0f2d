#pragma once

#include <map>
#include <unordered_map>

#include "report/capture/arena_view.hpp"

namespace mutrace {

struct Reading;

/// A row costs a reporter several times what its group costs the arena, and so does a stack. To
/// stay within about the arena's size, it gives the groups that matter least one row for each kind,
/// and keeps only the innermost frames of the stacks that matter least. No figure is lost.
class Thinning {
 public:
  using GroupRef = layout::Ref<layout::Group>;
  using StackRef = layout::Ref<layout::Stack>;

  /// Set in a StackRef of which only so many frames count.
  static constexpr std::uint32_t kShortened = 1U << 31;
  static constexpr std::uint32_t kShortDepth = 4;

  /// Thins nothing.
  Thinning() = default;
  /// What an `earlier` reading has kept or given up stays so.
  explicit Thinning(ArenaView arena, const Reading* earlier = nullptr);

  [[nodiscard]] bool is_empty() const { return rows_.empty() && stacks_.empty(); }
  [[nodiscard]] std::uint64_t shortened_stacks() const { return stacks_.size(); }

  [[nodiscard]] GroupRef row_of(GroupRef group) const;
  [[nodiscard]] layout::Sum::Key key_for(layout::Sum::Key key) const;

  /// A row for many groups goes by the Ref of one of them.
  struct Rest {
    std::uint64_t groups = 0;
    Ticks wall{};
  };
  std::map<GroupRef, Rest> rests;

 private:
  /// Time, and then a count.
  using Weights = std::unordered_map<std::uint32_t, std::pair<std::int64_t, std::uint64_t>>;

  void take_over(ArenaView& arena, const Reading& earlier, Weights& groups, Weights& stacks);
  void fold(const layout::Group& group, GroupRef row);
  void fold_groups(ArenaView& arena, const Weights& groups, std::size_t most);
  void shorten_stacks(ArenaView& arena, const Weights& stacks, std::size_t most);

  std::map<Kind, GroupRef> rest_of_kind_;
  std::unordered_map<std::uint32_t, GroupRef> rows_;
  std::unordered_map<std::uint32_t, StackRef> stacks_;
};

}  // namespace mutrace
