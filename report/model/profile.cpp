#include "report/model/profile.hpp"

#include "report/model/merging.hpp"

namespace mutrace {
namespace {

// Each of these moves only its own members.
// NOLINTBEGIN(bugprone-use-after-move)
Lock as(std::type_identity<Lock> /*tag*/, Part& part) { return std::move(part); }
Sleep as(std::type_identity<Sleep> /*tag*/, Part& part) {
  return {std::move(part), std::move(part), std::move(part.holders)};
}
Part as_part(Lock& lock) { return {std::move(lock)}; }
Part as_part(Sleep& sleep) {
  Part part{{std::move(sleep)}, std::move(sleep)};
  part.holders = std::move(sleep.wakers);
  return part;
}
// NOLINTEND(bugprone-use-after-move)

template <typename Path>
void add_row(std::vector<Joined<Path>>& rows, Part& part) {
  rows.push_back({as(std::type_identity<Path>(), part)});
  for (Part& path : part.paths) rows.back().paths.push_back(as(std::type_identity<Path>(), path));
}

}  // namespace

long double Profile::bulk() const {
  long double counts = thread_count;
  long double times = runtime.count();
  if (clocks)
    for_each_member<Nanoseconds>(*clocks, [&](Nanoseconds time) { times += time.count(); });
  const auto add = [&](const Row& row, std::uint64_t count, Nanoseconds first, Nanoseconds second) {
    counts += std::max({count, row.instances, row.failed_tries, row.timeouts});
    for (const auto& [usage, hold] : {std::pair{row.exclusive, first}, {row.shared, second}}) {
      counts += std::max(usage.acquired, usage.contended);
      times += std::max(usage.wait, hold).count();
    }
  };
  for_each_row(locks, [&](const Lock& lock) {
    for (const Caller& caller : lock.callers) times += caller.cpu.count();
    add(lock, lock.owner_changes, lock.exclusive_hold.total, lock.shared_hold.total);
  });
  for_each_row(sleeps, [&](const Sleep& sleep) {
    add(sleep, std::max(sleep.signals, sleep.broadcasts), {}, {});
  });
  return std::max(counts, times);
}

Profile profile_of(Parts parts) {
  rank_rows(parts, parts.rows);
  const std::size_t locks = std::ranges::count_if(parts.rows, &Part::is_lock);
  NewIds<LockId> ids(parts.rows.size());
  for (std::size_t i = 0; i < locks; ++i) ids[i] = static_cast<LockId>(i);
  renumber(parts, parts.rows, ids);
  const auto has_waited = [](const Thread& thread) {
    return thread.waits > 0 || thread.wait > Nanoseconds{};
  };
  renumber(parts, parts.rows, rank<ThreadId>(parts.threads, has_waited, &Thread::wait));
  Profile profile{static_cast<Run&&>(parts), static_cast<Code&&>(parts)};
  profile.locks.reserve(locks);
  for (Part& part : parts.rows)
    part.is_lock() ? add_row(profile.locks, part) : add_row(profile.sleeps, part);
  return profile;
}

Parts parts_of(Profile profile) {
  Parts parts{static_cast<Run&&>(profile), static_cast<Code&&>(profile)};
  parts.rows.reserve(profile.locks.size() + profile.sleeps.size());
  const auto add = [&](auto& row) {
    Part& part = parts.rows.emplace_back(as_part(row));
    for (auto& path : row.paths) part.paths.push_back(as_part(path));
    for (Part& path : paths_of(part)) path.former_names = {part.name};
  };
  std::ranges::for_each(profile.locks, add);
  std::ranges::for_each(profile.sleeps, add);
  return parts;
}

void split_paths(Parts& parts) {
  std::vector<Part> paths;
  std::vector<std::size_t> starts;
  for (Part& row : parts.rows) {
    starts.push_back(paths.size());
    std::ranges::move(paths_of(row), std::back_inserter(paths));
  }
  starts.push_back(paths.size());
  parts.rows = std::move(paths);
  move_references(parts, parts.rows, [&](auto& reference) {
    const std::size_t row = position(reference.lock);
    reference.lock = static_cast<LockId>(
        std::min(starts[row] + std::exchange(reference.path, 0), starts[row + 1] - 1));
  });
}

}  // namespace mutrace
