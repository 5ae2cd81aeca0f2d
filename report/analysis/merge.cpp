#include "report/analysis/merge.hpp"

#include <algorithm>

#include "report/analysis/function_names.hpp"
#include "report/analysis/naming.hpp"
#include "report/analysis/sums.hpp"

namespace mutrace {
namespace {

template <typename Visit>
void for_each_pending(Profile& profile, Visit visit) {
  std::ranges::for_each(profile.open_waits, visit);
  std::ranges::for_each(profile.open_holds, visit);
  for (Deadlock& deadlock : profile.deadlocks) {
    for (Deadlock::Step& step : deadlock.steps) {
      visit(step.wait);
      visit(step.obstacle);
    }
  }
}

/// Nobody knows how far the waits of two processes overlapped, so their sum is an upper bound.
void add_wall(Nanoseconds& wall, bool& estimated, Nanoseconds more) {
  estimated |= wall > Nanoseconds{} && more > Nanoseconds{};
  wall += more;
}

}  // namespace

void Merger::adopt_stacks(Profile& part) {
  std::vector<FrameId> frame_ids;
  frame_ids.reserve(part.frames.size());
  for (const Frame& frame : part.frames) frame_ids.push_back(frames_.add(frame));
  std::vector<StackId> ids;
  for (Stack& stack : part.stacks) {
    for (FrameId& frame : stack) frame = frame_ids[position(frame)];
    const auto [known, is_new] =
        stacks_.try_emplace(stack, static_cast<StackId>(sum_.stacks.size()));
    if (is_new) sum_.stacks.push_back(stack);
    ids.push_back(known->second);
  }

  const auto adopt = [&](StackId& id) { id = ids[position(id)]; };
  const auto adopt_all = [&](auto& items) {
    for (auto& item : items) adopt(item.stack);
  };
  for (Lock& lock : part.locks) {
    adopt(lock.origin);
    adopt_all(lock.waiters);
    adopt_all(lock.waits_by_thread);
    adopt_all(lock.holders);
    adopt_all(lock.triers);
    adopt_all(lock.misuse);
    for (Holder& holder : lock.holders) adopt(holder.acquired_at);
  }
  for_each_pending(part, [&](Pending& pending) { adopt(pending.stack); });
  adopt_all(part.events);
  for (Event& event : part.events) adopt(event.released_at);
}

std::vector<LockId> Merger::find_rows(const Profile& part) {
  std::map<Key, std::size_t> seen;
  std::vector<LockId> ids;
  std::size_t count = sum_.locks.size();
  for (const Lock& lock : part.locks) {
    Key key{lock.kind, {lock.name, std::string(file_name(lock.defined_in))}};
    if (lock.naming == Lock::Naming::origin) {
      key.second = {""};
      for (const FrameId frame : sum_[lock.origin]) key.second.push_back(label_of(sum_[frame]));
    }
    std::vector<LockId>& alike = rows_[key];
    const std::size_t number = seen[key]++;
    if (number == alike.size()) alike.push_back(static_cast<LockId>(count++));
    ids.push_back(alike[number]);
  }
  return ids;
}

void Merger::add_run(const Profile& part) {
  if (spans_.empty()) {
    sum_.program = part.program;
    sum_.pid = part.pid;
    sum_.ending = part.ending;
    sum_.wrappers = part.wrappers;
    sum_.processes = 0;
  }
  sum_.processes += part.processes;
  sum_.thread_count += part.thread_count;
  sum_.cpus = std::max(sum_.cpus, part.cpus);
  sum_.tracked_real_time |= part.tracked_real_time;
  sum_.wall_estimated |= part.wall_estimated;
  add_wall(sum_.wall, sum_.wall_estimated, part.wall);
  for (const std::string& note : part.narrowed_to) {
    if (std::ranges::count(sum_.narrowed_to, note) == 0) sum_.narrowed_to.push_back(note);
  }
  for (const Module& module : part.modules) {
    if (std::ranges::count(sum_.modules, module.path, &Module::path) == 0)
      sum_.modules.push_back(module);
  }

  if (const std::optional<Timeline>& more = part.timeline) {
    const Timeline had = sum_.timeline.value_or(Timeline{});
    sum_.timeline = {std::max(had.shortest, more->shortest), had.overwritten + more->overwritten,
                     had.lost + more->lost, std::max(had.complete_from, more->complete_from)};
  }

  Losses& losses = sum_.losses;
  losses.calls += part.losses.calls;
  losses.figures += part.losses.figures;
  losses.stacks += part.losses.stacks;
  losses.damaged_records += part.losses.damaged_records;
  losses.memory_used = std::max(losses.memory_used, part.losses.memory_used);
  losses.memory_cap = std::max(losses.memory_cap, part.losses.memory_cap);
  losses.reporter_restarted |= part.losses.reporter_restarted;
  if (losses.system_error.empty()) losses.system_error = part.losses.system_error;
  // What was left out is taken to come first, as a warm-up or the time before a window does.
  const Nanoseconds born = std::chrono::duration<std::uint64_t, std::milli>(part.started_ms);
  spans_.push_back({born + part.left_out, part.runtime, part.step, {}});
}

void Merger::add(Profile part) {
  add_run(part);
  adopt_stacks(part);
  const std::vector<LockId> ids = find_rows(part);
  for (std::size_t i = 0; i < part.locks.size(); ++i) {
    Lock& lock = part.locks[i];
    for (Link& link : lock.holders_waited_for) link.lock = ids[position(link.lock)];
    for (ThreadWaits& waits : lock.waits_by_thread) {
      waits.thread = static_cast<ThreadId>(position(waits.thread) + sum_.threads.size());
    }
    if (!lock.over_time.empty())
      spans_.back().series.emplace_back(ids[i], std::exchange(lock.over_time, {}));
    if (position(ids[i]) == sum_.locks.size()) {
      lock.id = sum_.locks.size();
      sum_.locks.push_back(std::move(lock));
      continue;
    }
    Lock& row = sum_[ids[i]];
    lock.id = row.id;
    mutrace::add(row, lock);
    add_wall(row.wall, row.wall_estimated, lock.wall);
    if (lock.hottest && (!row.hottest || lock.hottest->wait > row.hottest->wait))
      row.hottest = lock.hottest;
  }
  for_each_pending(part, [&](Pending& pending) { pending.lock = ids[position(pending.lock)]; });
  for (Event& event : part.events) {
    event.lock = ids[position(event.lock)];
    event.track = static_cast<TrackId>(position(event.track) + sum_.tracks.size());
  }
  append(sum_.tracks, part.tracks);
  append(sum_.events, part.events);
  append(sum_.threads, part.threads);
  append(sum_.open_waits, part.open_waits);
  append(sum_.open_holds, part.open_holds);
  append(sum_.deadlocks, part.deadlocks);
}

/// The run is the time during which any of the processes ran, so gaps between them are cut out.
void Merger::lay_out_in_time() {
  std::ranges::sort(spans_, {}, &Span::start);
  sum_.started_ms = spans_[0].start / std::chrono::milliseconds(1);
  Nanoseconds reached{};
  for (Span& span : spans_) {
    const Nanoseconds overlap = std::min(less(reached, span.start), sum_.runtime);
    reached = std::max(reached, span.start + span.length);
    span.start = sum_.runtime - overlap;
    sum_.runtime = std::max(sum_.runtime, span.start + span.length);
    sum_.step = std::max(sum_.step, span.step);
  }
  constexpr std::uint32_t kMostSteps = 128;
  sum_.step = std::max({sum_.step, sum_.runtime / kMostSteps, Nanoseconds(1)});
  for (const Span& span : spans_) {
    for (const auto& [id, series] : span.series) {
      for (const auto& [step, wait] : series) {
        // An old step is no wider than a new one, so it lies in at most two.
        const Nanoseconds start = span.start + span.step * step;
        const auto first =
            static_cast<std::uint32_t>(std::min<std::uint64_t>(start / sum_.step, kMostSteps));
        const Nanoseconds end = std::min(start + span.step, span.start + span.length);
        const double beyond = share_of(less(end, sum_.step * (first + 1)), less(end, start));
        const Nanoseconds late = std::min(wait, scaled(wait, beyond));
        sum_[id].over_time[first] += wait - late;
        if (late > Nanoseconds{}) sum_[id].over_time[first + 1] += late;
      }
    }
  }
}

Profile Merger::finish() && {
  lay_out_in_time();
  sum_.wall = std::min(sum_.wall, sum_.runtime);
  for (Lock& lock : sum_.locks) {
    combine_lists(lock);
    lock.wall = std::min(lock.wall, sum_.wall);
  }
  rank_locks(sum_, std::vector<bool>(sum_.locks.size(), true));
  rank_threads(sum_);
  std::ranges::stable_sort(sum_.events, {}, &Event::start);
  name_all_by_origin(sum_);
  return std::move(sum_);
}

}  // namespace mutrace
