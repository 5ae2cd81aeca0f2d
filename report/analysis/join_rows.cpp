#include "report/analysis/join_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <numeric>
#include <utility>

#include "report/analysis/function_names.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/ranking.hpp"
#include "report/analysis/wall_time.hpp"
#include "report/analysis/weigh_samples.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

/// Calls `visit` on all that has a lock and one of its paths. A finding is about a whole row, and
/// so cannot follow.
void move_references(Profile& profile, const auto& visit) {
  profile.findings.clear();
  for_each_member<Link>(profile, visit);
  for_each_member<Pending>(profile, visit);
  for_each_member<Event>(profile, visit);
}

std::string line_key(const Frame& frame) {
  return fmt::format("{} {} {}\n", frame.function, frame.line != 0 ? frame.file : frame.module,
                     frame.line != 0 ? frame.line : frame.offset);
}

/// Rows that have one of these in common belong together.
std::vector<std::string> likenesses_of(const Profile& profile, const Wrappers& wrappers,
                                       const Lock& lock) {
  if (lock.naming != Lock::Naming::origin || !lock.paths.empty()) return {};
  const Stack origin = wrappers.telling_frames(lock.origin);
  if (origin.empty()) return {};
  std::string sort =
      fmt::format("{} {} {} {} {} {} {} {}\n", position(lock.kind), position(lock.variety),
                  position(lock.protocol), lock.robust, lock.process_shared, lock.is_unclear,
                  lock.wait_estimated, lock.implementation);
  const std::string line = line_key(profile[origin[0]]);
  std::vector<std::string> keys{sort + line};
  if (lock.origin_is_init) {
    sort += "init " + line;
    if (origin.size() < 2 || !may_initialize_for_others(profile[origin[0]])) return {sort};
    // Its callers' locks are of one sort only if the same line takes them.
    keys = {sort + "for " + line_key(profile[origin[1]])};
  }
  const auto add_user = [&](StackId stack) {
    if (const Stack frames = wrappers.telling_frames(stack); !frames.empty())
      keys.push_back(sort + line_key(profile[frames[0]]));
  };
  std::ranges::for_each(lock.taken_at, add_user);
  for (const Waiter& waiter : lock.waiters) add_user(waiter.stack);
  return keys;
}

Lock sum_of(std::vector<Lock> paths, const Profile& profile, const Wrappers& wrappers) {
  // Which path comes first varies from run to run, and the row's name must not.
  const auto lines_of = [&](const Lock& path) {
    std::vector<std::tuple<std::string_view, std::uint32_t, std::uint64_t>> lines;
    for (const FrameId id : wrappers.telling_frames(path.origin))
      lines.emplace_back(profile[id].file, profile[id].line, profile[id].offset);
    return lines;
  };
  const Lock& first = *std::ranges::min_element(paths, {}, &Lock::id);
  Lock row = first;
  row.origin = std::ranges::min_element(paths, {}, lines_of)->origin;
  std::vector<Wall> walls;
  for (const Lock& path : paths) {
    if (&path != &first) add(row, path);
    if (path.members.empty() && path.instances == 1 && path.address != 0)
      row.members.push_back({"", path.address, path.wait(), path.wait_count()});
    walls.push_back(Wall::of(path));
  }
  const Wall wall = unite(walls, profile);
  row.wall = std::min(wall.time, row.wait());
  row.wall_estimated = wall.is_estimated;
  row.taken_at.clear();
  row.paths = std::move(paths);
  return row;
}

}  // namespace

void join_rows(Profile& profile, const Wrappers& wrappers) {
  boost::disjoint_sets_with_storage<> sets(profile.locks.size());
  std::map<std::string, std::size_t> first_with;
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    for (const std::string& key : likenesses_of(profile, wrappers, profile.locks[i]))
      sets.union_set(i, first_with.try_emplace(key, i).first->second);
  }
  std::vector<std::size_t> order(profile.locks.size());
  std::iota(order.begin(), order.end(), 0);
  sort_falling(order, [&](std::size_t i) { return importance(profile.locks[i]); });
  std::map<std::size_t, std::size_t> row_numbers;
  std::vector<std::vector<std::size_t>> rows;
  std::vector<std::pair<LockId, std::uint32_t>> places(order.size());
  for (const std::size_t i : order) {
    const std::size_t row = row_numbers.try_emplace(sets.find_set(i), rows.size()).first->second;
    rows.resize(std::max(rows.size(), row + 1));
    places[i] = {static_cast<LockId>(row), static_cast<std::uint32_t>(rows[row].size())};
    rows[row].push_back(i);
  }
  move_references(profile, [&](auto& reference) {
    std::tie(reference.lock, reference.path) = places[position(reference.lock)];
  });

  const Nanoseconds all_waiting = profile.wait();
  std::vector<Lock> old = std::exchange(profile.locks, {});
  profile.locks.reserve(rows.size());
  for (const std::vector<std::size_t>& members : rows) {
    std::vector<Lock> paths;
    paths.reserve(members.size());
    for (const std::size_t i : members) paths.push_back(std::move(old[i]));
    Lock& row = profile.locks.emplace_back(
        paths.size() == 1 ? std::move(paths[0]) : sum_of(std::move(paths), profile, wrappers));
    combine_lists(row);
    if (row.inside_samples > 0 && row.inside_samples < kFewestSamples) {
      row.inside.clear();
      row.fill_inside();
    }
    if (members.size() == 1 || !row.is_lock()) continue;
    condense_inside(profile, row);
    if (row.wait() == all_waiting) row.wall_estimated = profile.wall_estimated;
    row.wall = row.wait() == all_waiting ? profile.wall : std::min(row.wall, profile.wall);
  }
}

void split_rows(Profile& profile) {
  std::vector<Lock> paths;
  std::vector<std::size_t> starts;
  for (Lock& row : profile.locks) {
    starts.push_back(paths.size());
    const std::span<Lock> own =
        row.naming == Lock::Naming::origin ? paths_of(row) : std::span(&row, 1);
    std::ranges::move(own, std::back_inserter(paths));
  }
  starts.push_back(paths.size());
  profile.locks = std::move(paths);
  move_references(profile, [&](auto& reference) {
    const std::size_t row = position(reference.lock);
    reference.lock = static_cast<LockId>(
        std::min(starts[row] + std::exchange(reference.path, 0), starts[row + 1] - 1));
  });
}

void regroup(Profile& profile) {
  const NamesInside names(profile);
  split_rows(profile);
  join_rows(profile, Wrappers(profile, profile.wrappers));
  rank_locks(profile);
  name_all_by_origin(profile);
  names.update(profile);
}

NamesInside::NamesInside(const Profile& before) {
  for (const Lock& row : before.locks) {
    for (const Lock& path : paths_of(row)) names_[path.id] = row.name;
  }
}

void NamesInside::update(Profile& after) const {
  std::map<std::string, std::string> renamed;
  for (const Lock& row : after.locks) {
    for (const Lock& path : paths_of(row)) {
      if (!row.is_lock() || !names_.contains(path.id)) continue;
      // Of a row that was split, we cannot say which part it was.
      std::string& name = renamed.try_emplace(names_.at(path.id), row.name).first->second;
      if (name != row.name) name.clear();
    }
  }
  for_each_member<Inside>(after, [&](Inside& inside) {
    if (inside.activity == Activity::lock) inside.detail = renamed[inside.detail];
  });
}

}  // namespace mutrace
