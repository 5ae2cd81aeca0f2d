#include <map>

#include "report/model/merging.hpp"
#include "report/names/known_frames.hpp"
#include "report/names/places.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

/// A holder that is blocked on a lock gives that lock's name, which may have changed.
void rename_inside(Parts& parts) {
  std::map<std::string, std::string> renamed;
  for (const Part& row : parts.rows) {
    for (const std::string& former : row.is_lock() ? row.former_names : Keys()) {
      // Of a row that was split, we cannot say which part it was.
      std::string& name = renamed.try_emplace(former, row.name).first->second;
      if (name != row.name) name.clear();
    }
  }
  for_each_member<Inside>(parts.rows, [&](Inside& inside) {
    if (inside.activity == Activity::lock && renamed.contains(inside.detail))
      inside.detail = renamed[inside.detail];
  });
}

/// Where no call shows a hold's beginning. A holder's stack is where it
/// was seen, less the calls below a function that is known to take the lock.
void take_holders_from_inside(Parts& parts, Part& lock) {
  if (!lock.is_lock() || !lock.knows_inside()) return;
  const Sections sections(parts, lock);
  std::map<Stack, Nanoseconds> by_stack;
  for (const Inside& inside : lock.inside)
    by_stack[sections.from_taker_on(parts[inside.stack])] += inside.wait;
  lock.holders.clear();
  for (const auto& [frames, wait] : by_stack)
    lock.holders.push_back({.acquired_at = parts.add(frames), .wait = wait});
  combine_lists(lock);
}

/// A runtime makes locks for itself, whichever function of the program's it is running. Those of
/// the language are made of semaphores.
void keep_origins_in_runtime(Parts& parts) {
  for (Part& row : parts.rows) {
    if (row.kind > Kind::spinlock && row.kind != Kind::condition) continue;
    Stack frames = parts[row.origin];
    const auto is_generated = [&](FrameId id) { return parts[id].is_generated(); };
    const auto generated = std::ranges::find_if(frames, is_generated);
    if (generated == frames.end() || std::none_of(frames.begin(), generated, [&](FrameId id) {
          return parts[id].is_in_runtime;
        }))
      continue;
    frames.erase(generated, frames.end());
    row.origin = parts.add(std::move(frames));
  }
}

}  // namespace

void make_rows(Parts& parts, std::string_view as_lock) {
  count_new_locks(parts);
  mark_wrappers(parts, parts.rows);
  keep_origins_in_runtime(parts);
  join_rows(parts);
  name_by_origin(parts);
  promote_sleep(parts, as_lock);
}

Profile finish_rows(Parts parts) {
  rename_inside(parts);
  weigh_samples(parts);
  for_each_row(parts.rows, [&](Lock& row) {
    row.fill_inside();
    if (parts.is_newly_named) drop_leftovers(parts, row);
  });
  if (!parts.knows_lock_calls() && parts.is_newly_named) {
    for (Part& row : parts.rows) take_holders_from_inside(parts, row);
  }
  return profile_of(std::move(parts));
}

}  // namespace mutrace
