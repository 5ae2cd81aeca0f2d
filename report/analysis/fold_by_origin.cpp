#include "report/analysis/fold_by_origin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "report/analysis/ranking.hpp"
#include "report/analysis/wall_time.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// Positions in the snapshot's locks.
using Members = std::vector<std::size_t>;

bool was_used(const Lock& lock) {
  if (lock.kind > Kind::futex) return false;
  // Of these we see only the waits, and every program has many that nobody waits for.
  if (lock.kind == Kind::futex || lock.kind == Kind::once || lock.is_made_of_sleep() ||
      lock.wait_estimated)
    return lock.wait() > Nanoseconds{};
  return lock.acquired() + lock.failed_tries + lock.timeouts + lock.open_waits + lock.open_holds +
                 lock.wakes.signals + lock.wakes.broadcasts >
             0 ||
         !lock.misuse.empty();
}

class Folder {
 public:
  Folder(Snapshot& snapshot, CodeNames& symbolizer)
      : snapshot_(snapshot), locks_(snapshot.profile.locks), symbolizer_(symbolizer) {}

  void fold(std::size_t refined) {
    name_statics();
    std::vector<Members> rows;
    for (Members& family : find_families(rows)) {
      if (refined == 0) {
        split(family, rows, [&](std::size_t member) { return locks_[member].origin; });
      } else {
        --refined;
        split_by_lines(family, rows);
      }
    }
    replace_with(rows);
  }

 private:
  [[nodiscard]] std::size_t head_of(std::size_t member) const {
    return position(snapshot_.groups[member].parent.value_or(static_cast<LockId>(member)));
  }

  /// The members of an array too large for a group each all go by their origin's.
  void name_statics() {
    std::map<layout::Frame, Members> by_symbol;
    for (std::size_t i = 0; i < locks_.size(); ++i) {
      const layout::Frame place = snapshot_.groups[i].place;
      if (place.bits != 0 && !snapshot_.groups[head_of(i)].overflowed) {
        by_symbol[symbolizer_.function_around(place)].push_back(i);
      }
    }
    for (const auto& [symbol, members] : by_symbol) {
      constexpr std::size_t kMayBeAHeap = 16;
      const std::size_t first = members.front();
      if (members.size() >= kMayBeAHeap &&
          !symbolizer_.variable_at(snapshot_.groups[first].place,
                                   snapshot_.profile.locks[first].kind,
                                   snapshot_.addresses(locks_[first].origin))) {
        continue;
      }
      for (const std::size_t member : members) {
        locks_[member].name = symbolizer_.name_of(snapshot_.groups[member].place);
        if (!locks_[member].name.empty()) locks_[member].naming = Lock::Naming::variable;
      }
    }
  }

  /// Locks of one type whose origins pass through the same functions, busiest first.
  std::vector<Members> find_families(std::vector<Members>& rows) {
    using Key = std::tuple<Kind, Lock::Variety, Lock::Protocol, bool, bool, std::string,
                           std::vector<layout::Frame>>;
    std::map<Key, Members> by_functions;
    std::map<std::tuple<layout::Frame, Kind, bool>, std::size_t> futex_rows;
    for (std::size_t i = 0; i < locks_.size(); ++i) {
      const Lock& lock = locks_[i];
      if (lock.naming == Lock::Naming::variable) {
        const bool is_futex =
            snapshot_.groups[i].place.bits != 0 &&
            (lock.kind == Kind::futex || lock.kind == Kind::futex_lock || lock.wait_estimated);
        const std::size_t row =
            !is_futex ? rows.size()
                      : futex_rows
                            .try_emplace({snapshot_.groups[i].place, lock.kind, lock.is_unclear},
                                         rows.size())
                            .first->second;
        rows.resize(std::max(rows.size(), row + 1));
        rows[row].push_back(i);
        continue;
      }
      std::vector<layout::Frame> functions = snapshot_.addresses(lock.origin);
      for (layout::Frame& frame : functions) frame = symbolizer_.function_around(frame);
      by_functions[{lock.kind, lock.variety, lock.protocol, lock.robust, lock.process_shared,
                    lock.name, std::move(functions)}]
          .push_back(i);
    }
    std::vector<std::pair<decltype(importance(Lock{})), Members>> ranked;
    for (auto& [key, members] : by_functions) {
      const auto top = std::ranges::max(members, {}, [&](auto i) { return importance(locks_[i]); });
      ranked.emplace_back(importance(locks_[top]), std::move(members));
    }
    std::ranges::sort(ranked, std::greater{});
    std::vector<Members> families;
    families.reserve(ranked.size());
    for (auto& [rank, members] : ranked) families.push_back(std::move(members));
    return families;
  }

  template <typename Key>
  static void split(const Members& family, std::vector<Members>& rows, Key key) {
    std::map<decltype(key(0)), Members> parts;
    for (const std::size_t member : family) parts[key(member)].push_back(member);
    for (auto& [value, members] : parts) rows.push_back(std::move(members));
  }

  void split_by_lines(const Members& family, std::vector<Members>& rows) {
    const auto origin = [&](std::size_t member) -> const auto& {
      return snapshot_.addresses(locks_[member].origin);
    };
    std::vector<std::size_t> differing;
    for (std::size_t depth = 0; depth < origin(family[0]).size(); ++depth) {
      if (std::ranges::any_of(
              family, [&](auto i) { return origin(i)[depth] != origin(family[0])[depth]; })) {
        differing.push_back(depth);
      }
    }
    split(family, rows, [&](std::size_t member) {
      std::string lines;
      for (const std::size_t depth : differing) {
        for (const Frame& frame : symbolizer_.frames_at(origin(member)[depth])) {
          lines += fmt::format("{}:{};", frame.file, frame.line != 0 ? frame.line : frame.address);
        }
      }
      return lines;
    });
  }

  /// Exact where the row's waiting is that of one group, of one origin, or of the whole process.
  void set_wall_time(Lock& row, const Members& members) const {
    Members waited;
    std::ranges::copy_if(members, std::back_inserter(waited),
                         [&](auto i) { return locks_[i].wait() > Nanoseconds{}; });
    if (row.kind >= Kind::futex_lock || row.wait_estimated) {
      std::vector<Wall> walls;
      for (const std::size_t member : waited) walls.push_back(Wall::of(locks_[member]));
      const Wall wall = unite(walls, snapshot_.profile);
      row.wall = wall.time;
      row.wall_estimated = wall.is_estimated;
      return;
    }
    row.wall = {};
    for (const std::size_t member : waited) row.wall += locks_[member].wall;
    if (waited.size() > 1) {
      const std::size_t head = head_of(waited[0]);
      const bool one_origin =
          std::ranges::all_of(waited, [&](auto i) { return head_of(i) == head; });
      if (one_origin) row.wall = std::min(row.wall, snapshot_.groups[head].family_wall);
      const bool is_exact =
          (one_origin && waited.size() == waited_by_origin_.at(head)) || row.wait() == all_waiting_;
      row.wall_estimated |= !is_exact;
    }
    row.wall = std::min({row.wall, row.wait(), snapshot_.profile.wall});
  }

  std::pair<Lock, Snapshot::Group> merge(const Members& members) {
    for (const std::size_t member : members) {
      Lock& lock = locks_[member];
      const layout::Frame place = snapshot_.groups[member].place;
      if (place.bits == 0 || (lock.wait_estimated && !lock.members.empty())) continue;
      lock.members.clear();
      snapshot_.add_member(lock, place, lock.wait(), lock.wait_count());
    }
    Lock row = locks_[members[0]];
    Snapshot::Group group = snapshot_.groups[members[0]];
    for (const std::size_t member : members) {
      const Lock& lock = locks_[member];
      const Snapshot::Group& other = snapshot_.groups[member];
      if (member == members[0]) continue;
      add(row, lock);
      row.id = std::min(row.id, lock.id);
      for (const auto& [stacks, blame] : other.blame) add(group.blame[stacks], blame);
      for (const auto& [stack, holds] : other.holds_from) add(group.holds_from[stack], holds);
      for (const auto& [stack, wait] : other.open_blame) group.open_blame[stack] += wait;
      for (const auto& [stacks, wait] : other.passed_on) group.passed_on[stacks] += wait;
      add(group.inside, other.inside);
      add(group.refs, other.refs);
      add(group.addresses, other.addresses);
      group.overflowed |= other.overflowed;
    }
    if (row.is_made_of_sleep() || row.kind == Kind::futex || row.wait_estimated)
      row.instances = std::max<std::size_t>(
          row.instances + std::set(group.addresses.begin(), group.addresses.end()).size(), 1);
    if (row.instances < 2) row.members.clear();
    set_wall_time(row, members);
    return {std::move(row), std::move(group)};
  }

  void replace_with(const std::vector<Members>& rows) {
    for (std::size_t i = 0; i < locks_.size(); ++i) {
      if (locks_[i].wait() > Nanoseconds{}) ++waited_by_origin_[head_of(i)];
      if (locks_[i].is_lock() && !locks_[i].is_made_of_sleep()) all_waiting_ += locks_[i].wait();
    }
    std::vector<std::optional<LockId>> new_ids(locks_.size());
    std::vector<std::pair<Lock, Snapshot::Group>> merged;
    merged.reserve(rows.size());
    for (const Members& members : rows) merged.push_back(merge(members));
    Members order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](auto row) { return !was_used(merged[row].first); });
    sort_falling(order, [&](auto row) { return importance(merged[row].first); });

    locks_.clear();
    snapshot_.groups.clear();
    for (const std::size_t row : order) {
      for (const std::size_t member : rows[row])
        new_ids[member] = static_cast<LockId>(locks_.size());
      locks_.push_back(std::move(merged[row].first));
      snapshot_.groups.push_back(std::move(merged[row].second));
      snapshot_.groups.back().parent.reset();
    }
    renumber_locks(snapshot_.profile, new_ids);
    for (Lock& lock : locks_) combine_lists(lock);
  }

  Snapshot& snapshot_;
  std::vector<Lock>& locks_;
  CodeNames& symbolizer_;
  std::map<std::size_t, std::size_t> waited_by_origin_;
  /// That which the profile's wall time is of.
  Nanoseconds all_waiting_{};
};

}  // namespace

void fold_by_origin(Snapshot& snapshot, CodeNames& symbolizer, std::size_t refined) {
  Folder(snapshot, symbolizer).fold(refined);
}

}  // namespace mutrace
